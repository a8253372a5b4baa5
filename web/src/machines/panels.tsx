import { Group, Progress, Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";
import type { Run, Schemas } from "../api/client";
import { Panel } from "../components/layout";
import { RunByOwner } from "../components/run";
import { bytes, measured, percent } from "../lib/format";

type Gpu = Schemas["GpuView"];
type Machine = Schemas["MachineView"];

const STATES: Record<Gpu["state"], { words: string; tone: string }> = {
  hung: { words: "hung", tone: "failed" },
  lost: { words: "lost", tone: "failed" },
  drained: { words: "drained", tone: "paused" },
  busy: { words: "in use", tone: "running" },
  foreign: { words: "used by another program", tone: "paused" },
  free: { words: "free", tone: "finished" },
};

export const gpuStatus = (gpu: Gpu) => STATES[gpu.state].words;

export const gpuTitle = (gpu: Gpu) =>
  `${gpu.index}${gpu.instance === null ? "" : `/${gpu.instance}`} · ${gpu.name ?? "GPU"}`;

function Meter({ label, used, of, text }: { label: string; used: number | null; of: number | null; text: string }) {
  return (
    <div>
      <Group justify="space-between" mb={4}>
        <Text size="xs" c="dimmed">
          {label}
        </Text>
        <Text size="xs" fw={550} style={{ fontVariantNumeric: "tabular-nums" }}>
          {text}
        </Text>
      </Group>
      <Progress size={5} value={used && of ? (100 * used) / of : 0} color="var(--running)" aria-label={label} />
    </div>
  );
}

const MemoryMeter = ({ of }: { of: Gpu | Machine }) => (
  <Meter
    label="Memory"
    used={of.memory_used}
    of={of.memory_total}
    text={`${bytes(of.memory_used)} of ${bytes(of.memory_total)}`}
  />
);

export function GpuPanel({ gpu, running, children }: { gpu: Gpu; running: Run[]; children?: ReactNode }) {
  const throttled = gpu.throttling?.length ? `slowed by ${gpu.throttling.join(", ")}` : null;
  return (
    <Panel
      title={gpuTitle(gpu)}
      about={[
        measured(gpu.temperature, " °C"),
        `${measured(gpu.power, "")} of ${measured(gpu.power_limit, " W")}`,
        throttled,
      ]
        .filter(Boolean)
        .join(" · ")}
      actions={
        <span className="state" style={{ color: `var(--${STATES[gpu.state].tone})` }}>
          {gpuStatus(gpu)}
        </span>
      }
    >
      <Stack gap="xs">
        <Meter label="Utilization" used={gpu.utilization} of={100} text={measured(gpu.utilization, "%")} />
        <MemoryMeter of={gpu} />
        {running
          .filter((run) => gpu.runs.includes(run.id))
          .map((run) => (
            <RunByOwner key={run.id} run={run} size="xs" />
          ))}
        {gpu.job && (
          <Text size="xs" c="dimmed">
            A job of {gpu.job.user}'s: {gpu.job.kind}
            {gpu.job.total ? `, ${percent(gpu.job.done / gpu.job.total, 0)}` : ""}
          </Text>
        )}
        {children}
      </Stack>
    </Panel>
  );
}

export function MachinePanel({ machine, children }: { machine: Machine; children?: ReactNode }) {
  return (
    <Panel
      title={machine.name}
      about={`${machine.cores} cores · ${bytes(machine.disk_free)} free on disk`}
      actions={
        machine.drained && (
          <span className="state" style={{ color: "var(--paused)" }}>
            drained
          </span>
        )
      }
    >
      <Stack gap="xs">
        <Meter label="Processors" used={machine.cpu_percent} of={100} text={measured(machine.cpu_percent, "%")} />
        <MemoryMeter of={machine} />
        {children}
      </Stack>
    </Panel>
  );
}
