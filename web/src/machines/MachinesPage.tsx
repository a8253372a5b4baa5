import { Button, SegmentedControl, Stack, Text } from "@mantine/core";
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { Link } from "react-router";
import { answer, api, type Schemas } from "../api/client";
import { useOverview } from "../api/queries";
import { Chart } from "../charts/Chart";
import { colorAt } from "../charts/colors";
import type { Range } from "../charts/shapes";
import { Loaded, Note, Page, Panel, Row, Rows, Tiles } from "../components/layout";
import { bytes, DASH, duration, energy, measured, number, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { useRights } from "../people/rights";
import { GpuPanel, MachinePanel } from "./panels";

const SPANS: Record<string, number> = { "10 min": 600, "1 hour": 3600, "24 hours": 86400 };
const PERIODS: Record<string, number> = { Day: 1, Week: 7, Month: 30, Year: 365 };
const READINGS: Record<string, { title: string; format: (value: number) => string; ceiling?: number }> = {
  utilization: { title: "Utilization", format: (value) => measured(value, "%"), ceiling: 100 },
  cpu_percent: { title: "Processors", format: (value) => measured(value, "%"), ceiling: 100 },
  memory_used: { title: "Memory", format: bytes },
  temperature: { title: "Temperature", format: (value) => measured(value, " °C"), ceiling: 100 },
  power: { title: "Power", format: (value) => measured(value, " W") },
};

export function MachinesPage() {
  const [params, change] = useAddress();
  const span = params.get("span") ?? "1 hour";
  const seconds = SPANS[span];
  const overview = useOverview();
  const history = useQuery({
    queryKey: ["devices", seconds],
    queryFn: () => answer(api.GET("/api/usage/devices", { params: { query: { seconds } } })),
    placeholderData: keepPreviousData,
    refetchInterval: 5000,
  });
  const drain = useMutation({
    mutationFn: (body: Schemas["Drain"]) => answer(api.POST("/api/drains", { body })),
    onSuccess: () => overview.refetch(),
  });
  const { isAdmin } = useRights();
  const drainButton = (target: string, drained: boolean) =>
    isAdmin && (
      <Button
        size="compact-xs"
        variant="default"
        w="fit-content"
        mt={4}
        onClick={() => drain.mutate({ target, drained: !drained })}
      >
        {drained ? "Take runs again" : "Take no new runs"}
      </Button>
    );
  const chartsOf = (device: string, ceilings: Record<string, number | null>) => {
    const found = history.data?.find((each) => each.device === device);
    return found && <Readings history={found} ceilings={ceilings} />;
  };
  return (
    <Page
      title="Machines"
      about="History is kept for a day, from when the server started."
      actions={
        <SegmentedControl
          size="xs"
          aria-label="History"
          data={Object.keys(SPANS)}
          value={span}
          onChange={(next) => change({ span: next })}
        />
      }
    >
      <Loaded query={overview}>
        {({ machines, running }) =>
          machines.map((machine) => (
            <Stack key={machine.name}>
              {machine.gpus.map((gpu) => (
                <div key={gpu.uuid} className="device">
                  <GpuPanel gpu={gpu} running={running}>
                    {!machine.drained && drainButton(gpu.uuid, gpu.drained)}
                  </GpuPanel>
                  {chartsOf(gpu.uuid, { memory_used: gpu.memory_total, power: gpu.power_limit })}
                </div>
              ))}
              <div className="device">
                <MachinePanel machine={machine}>{drainButton(machine.name, machine.drained)}</MachinePanel>
                {chartsOf(machine.name, { memory_used: machine.memory_total })}
              </div>
              {machine.gaps.length > 0 && <Note tone="cancelled">{machine.gaps.join("\n")}</Note>}
            </Stack>
          ))
        }
      </Loaded>
      <UseByUser />
    </Page>
  );
}

const clock = (time: number) =>
  new Date(time * 1000).toLocaleTimeString(undefined, { timeStyle: time % 60 ? "medium" : "short", hour12: false });

function Readings({
  history,
  ceilings,
}: {
  history: Schemas["DeviceHistory"];
  ceilings: Record<string, number | null>;
}) {
  const charts = useMemo(
    () =>
      Object.entries(history.readings).map(([name, values], place) => ({
        name,
        isKnown: values.some((value) => value !== null),
        lines: [{ label: name, color: colorAt(place), x: history.time, y: values.map((value) => value ?? NaN) }],
      })),
    [history],
  );
  // Around a single reading, uPlot would lay out years.
  const [first = 0, second] = history.time;
  const range: Range | null = second === undefined ? [first - 60, first + 60] : null;
  return (
    <Tiles fit width={170} className="tiles fit panel">
      {charts.map(({ name, isKnown, lines }) => {
        const { title, format, ceiling } = READINGS[name] ?? { title: name, format: number };
        return (
          <div key={name}>
            <Text size="xs" fw={550}>
              {title}
            </Text>
            {isKnown ? (
              <Chart
                label={`${title} over time`}
                lines={lines}
                height={150}
                clock
                hasUnknowns
                range={range}
                ceiling={ceiling ?? ceilings[name] ?? 0}
                formatX={clock}
                inBytes={format === bytes}
                formatY={(value) => (Number.isNaN(value) ? DASH : format(value))}
              />
            ) : (
              <Text size="xs" c="dimmed" mt="xs">
                Not reported
              </Text>
            )}
          </div>
        );
      })}
    </Tiles>
  );
}

function UseByUser() {
  const [params, change] = useAddress();
  const period = params.get("period") ?? "Week";
  const days = PERIODS[period];
  const usage = useQuery({
    queryKey: ["users", days],
    queryFn: () => answer(api.GET("/api/usage/users", { params: { query: { days } } })),
    meta: { follows: ["runs"], pace: 10_000 },
    placeholderData: keepPreviousData,
  });
  return (
    <Panel
      flush
      title="Use by user"
      actions={
        <SegmentedControl
          size="xs"
          aria-label="Period"
          data={Object.keys(PERIODS)}
          value={period}
          onChange={(next) => change({ period: next })}
        />
      }
    >
      <Loaded query={usage} height={80}>
        {(users) =>
          users.length ? (
            <Rows label="Use by user" head={["user", "runs", "time", "GPU hours", "energy"]}>
              {users.map((each) => (
                <Row
                  key={each.user}
                  cells={[
                    <Link
                      className="name"
                      to={`/runs?${new URLSearchParams({ filter: JSON.stringify(`user=${each.user}`) })}`}
                    >
                      {each.user}
                    </Link>,
                    whole(each.runs),
                    duration(each.hours * 3600),
                    number(each.gpu_hours, 3),
                    energy(each.energy_joules),
                  ]}
                />
              ))}
            </Rows>
          ) : (
            <Text c="dimmed" p="md">
              Nobody has run anything in this time.
            </Text>
          )
        }
      </Loaded>
    </Panel>
  );
}
