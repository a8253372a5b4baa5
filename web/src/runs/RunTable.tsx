import { Checkbox, Group, Text, UnstyledButton } from "@mantine/core";
import { ArrowDown, ArrowUp } from "lucide-react";
import type { Run } from "../api/client";
import { Row, Rows } from "../components/layout";
import { Ago, Labels, Owner, RunLink, StateBadge } from "../components/run";
import { duration, metric, number, percent } from "../lib/format";
import { useNow } from "../lib/hooks";
import { elapsed, setting, settings } from "../lib/runs";

interface Props {
  runs: Run[];
  /** Metrics and spec keys. */
  columns: string[];
  sorting?: { by: string; change: (by: string) => void };
  selection?: { ids: string[]; change: (ids: string[]) => void };
}

export function RunTable({ runs, columns, sorting, selection }: Props) {
  const now = useNow(5000);
  const tick = (label: string, ids: string[]) => {
    if (!selection) return [];
    const ticked = ids.filter((id) => selection.ids.includes(id)).length;
    const others = selection.ids.filter((id) => !ids.includes(id));
    const toggle = () => selection.change(ticked === ids.length ? others : [...others, ...ids]);
    return [
      <Checkbox
        size="xs"
        radius="sm"
        aria-label={label}
        checked={ticked > 0 && ticked === ids.length}
        indeterminate={ticked > 0 && ticked < ids.length}
        onChange={toggle}
        // What can be done with the ticked runs is many rows away.
        onKeyDown={({ key }) => key === "Enter" && document.querySelector<HTMLElement>(".selection")?.focus()}
      />,
    ];
  };
  const heading = (key: string) => {
    if (!sorting) return key;
    const Arrow = { [key]: ArrowUp, [`-${key}`]: ArrowDown }[sorting.by];
    return (
      <UnstyledButton
        fz="inherit"
        fw="inherit"
        aria-label={`Sort by ${key}`}
        onClick={() => sorting.change(sorting.by === `-${key}` ? key : `-${key}`)}
      >
        <Group gap={4} wrap="nowrap">
          <span className="clip">{key}</span>
          {Arrow && <Arrow size={12} />}
        </Group>
      </UnstyledButton>
    );
  };
  const keys = ["name", "state", "user", ...columns, "duration", "created"];
  return (
    <Rows
      label="Runs"
      head={[
        ...tick(
          "Select all of these runs",
          runs.map((run) => run.id),
        ),
        ...keys.map(heading),
      ]}
    >
      {runs.map((run) => {
        const spec = settings(run.spec);
        const cell = (key: string) =>
          spec.has(key) ? (
            <div className="clip" title={setting(spec.get(key))}>
              {brief(spec.get(key))}
            </div>
          ) : (
            metric(key, run.summary[key])
          );
        return (
          <Row
            key={run.id}
            cells={[
              ...tick(`Select ${run.name}`, [run.id]),
              <Name run={run} />,
              <Group gap={6} wrap="nowrap" title={run.reason ?? undefined}>
                <StateBadge of={run} />
                {run.state === "running" && run.total_steps && (
                  <Text size="xs" c="dimmed">
                    {percent(run.step / run.total_steps, 0)}
                  </Text>
                )}
              </Group>,
              <Owner of={run} />,
              ...columns.map(cell),
              duration(elapsed(run, now)),
              <Ago time={run.created} />,
            ]}
          />
        );
      })}
    </Rows>
  );
}

/** A rate that a search has drawn has sixteen digits. */
const brief = (value: unknown) =>
  typeof value === "number" && !Number.isInteger(value) ? number(value, 6) : setting(value);

function Name({ run }: { run: Run }) {
  return (
    <div className="run-name">
      <div className="clip">
        <RunLink run={run} />
      </div>
      <Labels of={run} most={3} />
      {run.state === "failed" && run.reason && (
        <Text size="xs" c="dimmed" w="100%" truncate title={run.reason}>
          {run.reason}
        </Text>
      )}
    </div>
  );
}
