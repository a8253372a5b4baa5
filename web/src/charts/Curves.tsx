import { Button, Group, SegmentedControl, Slider, Stack, Switch, Text, TextInput } from "@mantine/core";
import { ChartLine, Search, ZoomOut } from "lucide-react";
import type { Run } from "../api/client";
import { Empty, Tiles } from "../components/layout";
import { count } from "../lib/format";
import { useAddress, useChoice, useZoom } from "../lib/hooks";
import { isHardware, metricNames } from "../lib/runs";
import type { Axis, RunGroup } from "./lines";
import { MetricChart } from "./MetricChart";

const CHARTS_AT_FIRST = 24;
// Noisy curves would hide each other.
const OVERLAY_SMOOTHING = 0.3;

interface Props {
  runs: Run[];
  earlier?: string[];
  /** Drawn in the place of the runs, which then only tell what metrics there are. */
  groups?: RunGroup[];
}

/** A chart for each metric of these runs, then for each of `earlier`. They share one axis, zoom and smoothing. */
export function Curves({ runs, earlier = [], groups }: Props) {
  const [params, change] = useAddress();
  const [most, setMost] = useChoice("charts", CHARTS_AT_FIRST);
  const axes: Axis[] = runs.some((run) => run.steps_per_epoch) ? ["step", "epoch", "time"] : ["step", "time"];
  const axis = axes.find((each) => each === params.get("axis")) ?? "step";
  const smoothing = Math.min(
    1,
    Math.max(0, Number(params.get("smooth") ?? (runs.length > 1 && !groups ? OVERLAY_SMOOTHING : 0)) || 0),
  );
  const [range, zoom] = useZoom("zoom");
  const log = params.has("log");
  const wanted = params.get("metric") ?? "";
  const wide = params.getAll("wide");

  // A test score is one point, which says more as a figure.
  const all = [...metricNames(runs), ...earlier].filter(
    (name) => !isHardware(name) && !(name.startsWith("test/") && runs.every((run) => run.kind === "data")),
  );
  const names = all.filter((name) => name.toLowerCase().includes(wanted.toLowerCase()));
  if (!all.length) {
    return (
      <Empty icon={ChartLine} title="No curves yet">
        Each metric gets its chart as soon as its first point is logged.
      </Empty>
    );
  }
  return (
    <Stack>
      <Group gap="lg" style={{ rowGap: 10 }}>
        <TextInput
          size="xs"
          w={180}
          aria-label="Find a metric"
          placeholder="Find a metric"
          leftSection={<Search size={14} />}
          defaultValue={wanted}
          onChange={(event) => change({ metric: event.target.value })}
        />
        <SegmentedControl
          size="xs"
          aria-label="Axis"
          tt="capitalize"
          data={axes}
          value={axis}
          onChange={(next) => change({ axis: next, zoom: null })}
        />
        <Group gap="xs">
          <Text size="xs">Smoothing</Text>
          <Slider
            w={120}
            size="sm"
            max={1}
            step={0.05}
            thumbLabel="Smoothing"
            value={smoothing}
            onChange={(smooth) => change({ smooth: String(smooth) })}
          />
        </Group>
        <Switch size="xs" label="Log scale" checked={log} onChange={() => change({ log: log ? null : 1 })} />
        {range ? (
          <Button ml="auto" size="xs" variant="default" leftSection={<ZoomOut size={14} />} onClick={() => zoom(null)}>
            Reset zoom
          </Button>
        ) : (
          <Text ml="auto" size="xs" c="dimmed" visibleFrom="md">
            Drag across a chart to zoom
          </Text>
        )}
      </Group>
      {!names.length && <Empty icon={Search} title="No metric has that in its name" />}
      <Tiles fit={names.length < 3}>
        {names.slice(0, most).map((name) => (
          <MetricChart
            key={name}
            {...{ runs, groups, name, axis, smoothing, log, range }}
            onZoom={zoom}
            isWide={wide.includes(name)}
            onWiden={() =>
              change({ wide: wide.includes(name) ? wide.filter((each) => each !== name) : [...wide, name] })
            }
          />
        ))}
      </Tiles>
      {names.length > most && (
        <Button variant="default" onClick={() => setMost(2 * most)}>
          Show more of {count(names.length, "metric")}
        </Button>
      )}
    </Stack>
  );
}
