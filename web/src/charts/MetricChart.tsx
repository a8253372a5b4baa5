import { ActionIcon, Group, Text } from "@mantine/core";
import { useIntersection } from "@mantine/hooks";
import { Maximize2, Minimize2 } from "lucide-react";
import type { Run } from "../api/client";
import { Loaded, Panel } from "../components/layout";
import { SaveMenu } from "../components/SaveMenu";
import { duration, isMemory, metric, number } from "../lib/format";
import { Chart } from "./Chart";
import { asPng, asSvg } from "./figure";
import { type Axis, type RunGroup, useGroupLines, useRunLines } from "./lines";
import { logScale, type Range } from "./shapes";

interface Props {
  runs: Run[];
  /** Drawn in the place of the runs. */
  groups?: RunGroup[];
  name: string;
  axis: Axis;
  smoothing?: number;
  log?: boolean;
  range?: Range | null;
  onZoom?: (range: Range | null) => void;
  isWide?: boolean;
  onWiden?: () => void;
  /** Only the plot, and small. */
  isBare?: boolean;
}

/** Thinned points of one metric. Only a chart that is on screen, or nearly, asks for them. */
export function MetricChart(props: Props) {
  const { runs, groups, name, axis, smoothing = 0, range, onZoom, isWide, onWiden, isBare } = props;
  // A little ahead, so that it is there when the Tab key comes to it.
  const { ref, entry } = useIntersection<HTMLDivElement>({ rootMargin: "300px" });
  const points = (groups ?? runs).length > 12 || isBare ? 300 : isWide ? 2400 : 1000;
  const view = { name, axis, start: range?.[0], end: range?.[1], points };
  const isSeen = entry?.isIntersecting ?? false;
  const ofRuns = useRunLines(runs, view, { smoothing, enabled: isSeen && !groups, pace: isBare ? 2000 : undefined });
  const ofGroups = useGroupLines(groups ?? [], view, { smoothing, enabled: isSeen && Boolean(groups) });
  const { query, lines, notes, about } = groups ? ofGroups : ofRuns;

  const scale = props.log ? logScale(lines) : null;
  const look = {
    lines,
    range,
    log: scale?.fits,
    inSeconds: axis === "time",
    inBytes: isMemory(name),
    // From zero, or a few kilobytes' change would look like a leak.
    ceiling: isMemory(name) ? 1 : undefined,
    formatX: axis === "time" ? duration : number,
    formatY: (value: number) => metric(name, Number.isFinite(value) ? value : (String(value) as "NaN")),
  };
  const how = [lines.some((line) => line.spread) && "mean ± std", smoothing > 0 && "smoothed"].filter(Boolean);
  const figure = {
    ...look,
    xLabel: axis === "time" ? "time (s)" : axis,
    yLabel: how.length ? `${name} (${how.join(", ")})` : name,
  };

  const height = isBare ? 130 : isWide ? 440 : 220;
  const Icon = isWide ? Minimize2 : Maximize2;
  const actions = (
    <Group gap="xs">
      {lines.some((line) => !(line.raw ?? line.y).every(Number.isFinite)) && (
        <Text size="xs" c="var(--failed)">
          ▾ has NaN or ∞
        </Text>
      )}
      {!groups && runs.length === 1 && name in (runs[0]?.summary ?? {}) && (
        <Text fw={550} c="dimmed">
          {metric(name, runs[0]?.summary[name])}
        </Text>
      )}
      {lines.length > 0 && (
        <SaveMenu
          name={name}
          kinds={[
            { label: "SVG", suffix: "svg", make: () => asSvg(figure) },
            { label: "PNG", suffix: "png", make: () => asPng(figure) },
          ]}
        />
      )}
      {onWiden && (
        <ActionIcon
          variant="subtle"
          color="gray"
          size="sm"
          aria-label={`${isWide ? "Shrink" : "Enlarge"} ${name}`}
          onClick={onWiden}
        >
          <Icon size={13} />
        </ActionIcon>
      )}
    </Group>
  );
  const plot = (
    <Loaded<unknown> query={query} height={height}>
      {() =>
        lines.length || range || isBare ? (
          <Chart label={`${name} by ${axis}: ${about}`} {...look} {...{ height, onZoom }} />
        ) : (
          <Text c="dimmed">It has no curve. A score that is printed once has only its value.</Text>
        )
      }
    </Loaded>
  );
  if (isBare) return <div ref={ref}>{plot}</div>;
  const caveats = [scale?.note, ...notes].filter(Boolean).join(" ");
  return (
    <div ref={ref} style={{ minWidth: 0, display: "grid", gridColumn: isWide ? "1 / -1" : undefined }}>
      <Panel title={name} actions={actions}>
        {plot}
        {caveats && (
          <Text size="xs" c="dimmed" mt={4} role="status">
            {caveats}
          </Text>
        )}
      </Panel>
    </div>
  );
}
