import { Button, Group, SegmentedControl, SimpleGrid, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Shuffle } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { answer, api } from "../api/client";
import { Chart } from "../charts/Chart";
import { colorAt } from "../charts/colors";
import { Loaded } from "../components/layout";
import { Picture, pngAddress } from "../datasets/images";
import { number, percent } from "../lib/format";
import { useChosenDataset } from "./DatasetChoice";
import type { Form } from "./draft";

export function SchedulePreview({ form }: { form: Form }) {
  const schedule = form.draft?.schedule;
  const rate = Number(form.draft?.defaults["optimizer.lr"] ?? form.typed["optimizer.lr"]) || null;
  const lines = useMemo(
    () =>
      schedule
        ? [
            {
              label: "rate",
              color: colorAt(0),
              x: schedule.percent,
              y: schedule.factor.map((factor) => factor * (rate ?? 1)),
            },
          ]
        : [],
    [schedule, rate],
  );
  if (!schedule)
    return (
      <Text size="xs" c="dimmed">
        The schedule is drawn here once the run has what it needs and no mistakes.
      </Text>
    );
  return (
    <div>
      <Text size="xs" c="dimmed">
        {rate ? "The learning rate over the run" : "The share of the learning rate, over the run"}
      </Text>
      <Chart
        label={`The schedule, which ends at ${percent(schedule.factor.at(-1))} of the rate`}
        lines={lines}
        height={160}
        ceiling={rate ?? 1}
        formatX={(x) => `${number(x)}%`}
        formatY={rate ? number : (y) => percent(y, 0)}
      />
    </div>
  );
}

/** `children` are the fields, which are shown when the changes are the user's to choose. */
export function Augmentation({ form, children }: { form: Form; children: ReactNode }) {
  const keys = Object.keys(form.typed).filter((key) => key.startsWith("augment."));
  const [isChoosing, setChoosing] = useState(false);
  const mode = form.typed.augment ? "None" : keys.length || isChoosing ? "Choose" : "Automatic";
  const choose = (next: string) => {
    setChoosing(next === "Choose");
    const cleared = Object.fromEntries(keys.map((key) => [key, ""]));
    form.set({
      ...cleared,
      augment: next === "None" ? "none" : "",
      "augment.flip": next === "Choose" ? "horizontal" : "",
    });
  };
  return (
    <>
      <SegmentedControl
        size="xs"
        w="fit-content"
        aria-label="Augmentation"
        data={["Automatic", "None", "Choose"]}
        value={mode}
        onChange={choose}
      />
      {mode === "Automatic" && (
        <Text size="xs" c="dimmed">
          Chosen to suit the images and the network when the run starts.
        </Text>
      )}
      {mode === "Choose" && (
        <>
          {children}
          <AugmentedImages form={form} />
        </>
      )}
    </>
  );
}

function AugmentedImages({ form }: { form: Form }) {
  const dataset = useChosenDataset(form);
  const [seed, setSeed] = useState(0);
  const body = {
    dataset: dataset?.id ?? "",
    augment: (form.draft?.spec.augment ?? {}) as Record<string, unknown>,
    seed,
  };
  const isReady = dataset?.job === null;
  const preview = useQuery({
    queryKey: ["augmented", body],
    queryFn: () => answer(api.POST("/api/forms/augmentations", { body })),
    placeholderData: keepPreviousData,
    enabled: isReady && form.draft?.problems.length === 0 && typeof body.augment === "object",
  });
  if (!isReady)
    return (
      <Text size="xs" c="dimmed">
        Choose a dataset to see the changes on its images.
      </Text>
    );
  return (
    <Stack gap={6} maw={640}>
      <Group justify="space-between">
        <Text size="xs" c="dimmed">
          Your images, each followed by five ways in which training may see it
        </Text>
        <Button
          size="compact-xs"
          variant="default"
          leftSection={<Shuffle size={12} />}
          loading={preview.isFetching}
          onClick={() => setSeed(seed + 1)}
        >
          Others
        </Button>
      </Group>
      <Loaded query={preview} height={300}>
        {(rows) => (
          <SimpleGrid cols={6} spacing={6}>
            {rows.flatMap(({ original, changed }, row) =>
              [original, ...changed].map((png, place) => (
                <Picture key={`${row} ${place}`} src={pngAddress(png)} alt={place ? "Augmented" : "Original"} />
              )),
            )}
          </SimpleGrid>
        )}
      </Loaded>
    </Stack>
  );
}
