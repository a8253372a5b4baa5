import { CloseButton, Group, Text } from "@mantine/core";
import type { Run } from "../api/client";
import { RunLink } from "../components/run";
import { count } from "../lib/format";
import { colorAt } from "./colors";
import type { RunGroup } from "./lines";

// Unrelated runs differ in dozens of settings, whose names would push the charts out of sight.
const LONG_LABEL = 80;

export const Swatch = ({ place }: { place: number }) => <span className="swatch" style={{ color: colorAt(place) }} />;

export function Legend({ runs, onRemove }: { runs: Run[]; onRemove?: (run: Run) => void }) {
  return (
    <Group gap={6}>
      {runs.map((run, place) => (
        <Group key={run.id} className="panel" gap={6} px={9} py={2} fz="xs" wrap="nowrap">
          <Swatch place={place} />
          <div className="clip">
            <RunLink run={run} />
          </div>
          {onRemove && (
            <CloseButton size="xs" mr={-4} aria-label={`Leave out ${run.name}`} onClick={() => onRemove(run)} />
          )}
        </Group>
      ))}
    </Group>
  );
}

export function GroupLegend({ groups }: { groups: RunGroup[] }) {
  return (
    <Group gap={6}>
      {groups.map(({ label, place, ids }) => (
        <Group key={place} className="panel" gap={6} px={9} py={2} fz="xs" wrap="nowrap" maw="100%">
          <Swatch place={place} />
          {label.length > LONG_LABEL ? (
            <details className="caption folded">
              <summary>{label}</summary>
            </details>
          ) : (
            <div className="caption">{label}</div>
          )}
          <Text inherit c="dimmed" flex="none">
            {count(ids.length, "run")}
          </Text>
        </Group>
      ))}
    </Group>
  );
}
