/** The parts by which a run is recognized everywhere. */
import { Group, Progress, Text } from "@mantine/core";
import { Link } from "react-router";
import type { Run, State } from "../api/client";
import { ago, duration, moment, percent, whole } from "../lib/format";
import { useNow } from "../lib/hooks";
import { Note } from "./layout";

export function StateBadge({ of }: { of: { state: State; stopped_early?: boolean; place?: number | null } }) {
  return (
    <span className="state" style={{ color: `var(--${of.state})` }}>
      {of.stopped_early ? "stopped early" : of.state}
      {of.place ? ` #${of.place}` : ""}
    </span>
  );
}

export function Unused({ of: { unused } }: { of: { unused: string[] } }) {
  return unused.length > 0 && <Note tone="paused">{unused.join(", ")} had no effect.</Note>;
}

export function RunLink({ run }: { run: Run }) {
  return (
    <Link className="name" to={`/runs/${run.id}`} title={run.name}>
      {run.name}
    </Link>
  );
}

export function Owner({ of: { user } }: { of: { user: string } }) {
  return (
    <Text maw={140} truncate title={user}>
      {user}
    </Text>
  );
}

/** On one line, where a long name gives way to its owner. */
export function RunByOwner({ run, size }: { run: Run; size?: string }) {
  return (
    <Group gap={5} wrap="nowrap" miw={0}>
      <Text size={size} truncate>
        <RunLink run={run} />
      </Text>
      <Text size={size} c="dimmed" flex="none" maw={160} truncate>
        by {run.user}
      </Text>
    </Group>
  );
}

export function Ago({ time }: { time: number }) {
  return <span title={moment(time)}>{ago(time, useNow(30_000))}</span>;
}

export function RunProgress({ run }: { run: Run }) {
  const share = run.total_steps ? Math.min(1, run.step / run.total_steps) : null;
  const epoch = run.steps_per_epoch && run.step ? `epoch ${whole(Math.ceil(run.step / run.steps_per_epoch))}` : null;
  const total = run.total_steps ? ` of ${whole(run.total_steps)}` : "";
  const step = run.shell ? "shell" : `step ${whole(run.step)}${total}`;
  const left = run.seconds_left === null ? null : `${duration(run.seconds_left)} left`;
  return (
    <div>
      <Group justify="space-between" gap={4} mb={6} c="dimmed" style={{ fontVariantNumeric: "tabular-nums" }}>
        <Text size="xs">{[run.phase !== "running" && run.phase, epoch, step].filter(Boolean).join(" · ")}</Text>
        <Text size="xs">{[share !== null && percent(share, 0), left].filter(Boolean).join(" · ")}</Text>
      </Group>
      {share !== null && <Progress size={5} value={100 * share} color={`var(--${run.state})`} aria-label="Progress" />}
    </div>
  );
}

/** The project, which leads to its runs, and the first tags. */
export function Labels({ of, most }: { of: Pick<Run, "project" | "tags">; most?: number }) {
  return (
    <>
      {of.project && (
        <Link className="tag clip project" title="Project" to={`/runs?project=${encodeURIComponent(of.project)}`}>
          {of.project}
        </Link>
      )}
      {of.tags.slice(0, most).map((tag) => (
        <span key={tag} className="tag clip">
          {tag}
        </span>
      ))}
    </>
  );
}
