import { CloseButton, Group } from "@mantine/core";
import type { Run } from "../api/client";
import { RunLink } from "../components/run";
import { colorAt } from "./colors";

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
