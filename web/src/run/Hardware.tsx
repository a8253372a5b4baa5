import { Group, Progress, SegmentedControl, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Cpu } from "lucide-react";
import { answer, api, type RunDetail, type Schemas } from "../api/client";
import { colorAt } from "../charts/colors";
import { Swatch } from "../charts/Legend";
import { MetricChart } from "../charts/MetricChart";
import { Empty, Loaded, Panel, Row, Rows, Tiles } from "../components/layout";
import { duration, metric, percent, sum, whole } from "../lib/format";
import { useAddress, useZoom } from "../lib/hooks";
import { isHardware, metricNames } from "../lib/runs";

const MOST_WINDOWS = 300;

export function Hardware({ run }: { run: RunDetail }) {
  const [range, setRange] = useZoom("seconds");
  const names = metricNames([run])
    .filter((name) => isHardware(name) && !name.endsWith("/throttled"))
    .sort((a, b) => Number(a.includes("/machine/")) - Number(b.includes("/machine/")));
  if (!names.length && !run.diagnosis)
    return (
      <Empty icon={Cpu} title="No readings yet">
        They begin when the run does.
      </Empty>
    );
  return (
    <Stack>
      {run.diagnosis && <Diagnosis of={run.diagnosis} />}
      <Tiles fit={names.length < 3}>
        {names.map((name) => (
          <MetricChart key={name} runs={[run]} name={name} axis="time" range={range} onZoom={setRange} />
        ))}
      </Tiles>
      <ByPhase run={run} names={names} />
    </Stack>
  );
}

function Diagnosis({ of }: { of: Schemas["Diagnosis"] }) {
  const phases = Object.entries(of.seconds)
    .filter(([, seconds]) => seconds > 0)
    .sort((a, b) => b[1] - a[1]);
  const total = sum(phases.map(([, seconds]) => seconds));
  return (
    <Panel title={`The bottleneck is ${of.bottleneck}`}>
      <Stack gap="sm">
        <Text>
          {of.evidence} {of.advice}
        </Text>
        {total > 0 && (
          <Progress.Root size={10} aria-hidden>
            {phases.map(([phase, seconds], place) => (
              <Progress.Section key={phase} value={(100 * seconds) / total} color={colorAt(place)} />
            ))}
          </Progress.Root>
        )}
        <Group gap="4px 18px">
          {phases.map(([phase, seconds], place) => (
            <Text key={phase} size="xs">
              <Swatch place={place} /> {phase} {percent(seconds / total, 0)}{" "}
              <Text span inherit c="dimmed">
                {duration(seconds)}
              </Text>
            </Text>
          ))}
        </Group>
      </Stack>
    </Panel>
  );
}

function ByPhase({ run, names }: { run: RunDetail; names: string[] }) {
  const [params, change] = useAddress();
  const windows = useQuery({
    queryKey: ["hardware", run.id],
    queryFn: () => answer(api.GET("/api/runs/{run}/hardware", { params: { path: { run: run.id } } })),
    meta: { follows: [`run ${run.id}`], pace: 5000 },
  });
  const phases = [...new Set(windows.data?.map(({ name }) => name))].filter((name) => name !== "run");
  const phase = phases.find((each) => each === params.get("phase")) ?? phases[0];
  return (
    <Panel
      flush
      title="By phase"
      about="The mean, and after it the peak"
      actions={
        phases.length > 1 && (
          <SegmentedControl
            size="xs"
            aria-label="Phase"
            data={phases}
            value={phase}
            onChange={(next) => change({ phase: next })}
          />
        )
      }
    >
      <Loaded query={windows}>
        {(all) => (
          <Rows label="Hardware by phase" head={["phase", "steps", "time", ...names]} height={480}>
            {[
              ...all.filter(({ name }) => name === "run"),
              ...all.filter(({ name }) => name === phase).slice(-MOST_WINDOWS),
            ].map((each, place) => (
              <Row
                key={place}
                cells={[
                  each.name === "run" ? <b>whole run</b> : `${each.name} ${each.number ?? ""}`,
                  [...new Set([each.first_step, each.last_step])].map(whole).join(" to "),
                  duration(each.ended - each.began),
                  ...names.map((name) => (
                    <>
                      {metric(name, each.usage[name]?.mean)}{" "}
                      <Text span size="xs" c="dimmed">
                        {metric(name, each.usage[name]?.peak)}
                      </Text>
                    </>
                  )),
                ]}
              />
            ))}
          </Rows>
        )}
      </Loaded>
    </Panel>
  );
}
