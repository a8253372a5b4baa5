import { Text } from "@mantine/core";
import { useMemo } from "react";
import type { Schemas } from "../api/client";
import { Chart } from "../charts/Chart";
import { colorAt } from "../charts/colors";
import { count, number, percent } from "../lib/format";
import type { Form } from "./draft";

export function SchedulePreview({ form }: { form: Form }) {
  if (form.draft?.schedule) return <Curve of={form.draft.schedule} />;
  return (
    <Text size="xs" c="dimmed">
      The schedule is drawn here once the run has what it needs and no mistakes.
    </Text>
  );
}

function Curve({ of }: { of: Schemas["SchedulePreview"] }) {
  const { rate, first_epochs: epochs, notes } = of;
  const lines = useMemo(() => {
    const x = of.percent.map((done) => (epochs ? (done * epochs) / 100 : done));
    return [{ label: "rate", color: colorAt(0), x, y: of.factor.map((factor) => factor * (rate || 1)) }];
  }, [of, rate, epochs]);
  const span = epochs ? `the first ${count(epochs, "epoch")}` : "the run";
  return (
    <div>
      <Text size="xs" c="dimmed">
        {rate ? `The learning rate over ${span}.` : `The share of the learning rate, over ${span}.`} {notes.join(" ")}
      </Text>
      <Chart
        label={`The schedule, which ends at ${percent(of.factor.at(-1))} of the rate${epochs ? ` after ${epochs} epochs` : ""}`}
        lines={lines}
        height={160}
        ceiling={rate || 1}
        formatX={epochs ? number : (x) => `${number(x)}%`}
        formatY={rate ? number : (y) => percent(y, 0)}
      />
    </div>
  );
}
