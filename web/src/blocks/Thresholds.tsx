import { Button, Group, Slider, Text } from "@mantine/core";
import { useState } from "react";
import type { Schemas } from "../api/client";
import { Panel, Row, Rows } from "../components/layout";
import { number, percent } from "../lib/format";
import { useChoice } from "../lib/hooks";

const share = (part: number, whole: number) => percent(whole ? part / whole : null);

/** Each row stands at its own threshold until the slider is moved. */
export function Thresholds({ title, about, rows }: Schemas["ThresholdsBlock"]) {
  // Browsers limit how often an address may change, so it follows only where the slider is let go.
  const [kept, keep] = useChoice("threshold", -1);
  const [moved, setMoved] = useState(kept >= 0 && kept <= 1 ? kept : null);
  const reset = () => {
    setMoved(null);
    keep(-1);
  };
  const cells = ({ name, positives, negatives, threshold, called, called_by_percent }: (typeof rows)[number]) => {
    const at = moved === null ? called : called_by_percent[Math.round(100 * moved)];
    const [found = 0, alarms = 0] = at ?? [];
    const shares = [share(found, positives), share(negatives - alarms, negatives), share(found, found + alarms)];
    return [name, number(moved ?? threshold), ...shares];
  };
  const resetButton = (
    <Button size="compact-xs" variant="default" disabled={moved === null} onClick={reset}>
      Reset
    </Button>
  );
  return (
    <Panel flush title={title} about={about} actions={resetButton}>
      <Group px="md" py="xs" wrap="nowrap">
        <Text size="sm">Threshold</Text>
        <Slider
          flex={1}
          thumbLabel="Threshold"
          min={0}
          max={1}
          step={0.01}
          value={moved ?? rows[0]?.threshold}
          onChange={setMoved}
          onChangeEnd={keep}
        />
      </Group>
      <Rows label={title} head={["class", "threshold", "sensitivity", "specificity", "precision"]} height={420}>
        {rows.map((row, place) => (
          <Row key={place} cells={cells(row)} />
        ))}
      </Rows>
    </Panel>
  );
}
