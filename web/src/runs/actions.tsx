/** What can be done to one run or to many. */
import { Button, List, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Ban, Pause, Play } from "lucide-react";
import { useState } from "react";
import { answer, api, Refusal, type Run, type Schemas } from "../api/client";
import { DeleteButton } from "../components/DeleteButton";
import { count } from "../lib/format";
import { type Action, useActions } from "../people/rights";

export const STEERING = [
  { action: "pause", label: "Pause", icon: Pause },
  { action: "resume", label: "Resume", icon: Play },
  { action: "cancel", label: "Cancel", icon: Ban },
] as const;

const MOST_NAMED = 10;

/** For an action, those of these runs that it can be done to. */
export function useRunActions(runs: Run[]) {
  const ids = runs.map(({ id }) => id);
  const { may } = useActions("run", ids);
  return (action: Action) => runs.filter(({ id }) => may(action, id));
}

/** One refusal does not keep the other runs from being served. */
async function forEach(runs: Run[], act: (run: Run) => Promise<unknown>) {
  const refusals: string[] = [];
  for (const run of runs) await act(run).catch((error: Refusal) => refusals.push(error.message));
  const more = refusals.length > 1 ? ` ${count(refusals.length - 1, "other run")} failed too.` : "";
  if (refusals.length) throw new Refusal(409, refusals[0] + more);
}

export const useChange = (runs: Run[]) =>
  useMutation({
    mutationFn: (body: Schemas["RunChange"]) =>
      forEach(runs, (run) => answer(api.PATCH("/api/runs/{run}", { params: { path: { run: run.id } }, body }))),
  });

interface Props {
  runs: Run[];
  size?: string;
  onDeleted: () => void;
}

export function RunActions({ runs, size, onDeleted }: Props) {
  const allowing = useRunActions(runs);
  const steer = useMutation({
    mutationFn: ({ action }: (typeof STEERING)[number]) =>
      // The waiting ones first, or each would start as the one before it stopped.
      forEach(
        allowing(action).sort((a, b) => Number(a.state === "running") - Number(b.state === "running")),
        ({ id }) => answer(api.POST("/api/runs/{run}/actions/{action}", { params: { path: { run: id, action } } })),
      ),
  });
  return (
    <>
      {STEERING.filter(({ action }) => allowing(action).length).map((each) => (
        <Button
          key={each.action}
          size={size}
          variant="default"
          leftSection={<each.icon size={14} />}
          loading={steer.isPending && steer.variables === each}
          onClick={() => steer.mutate(each)}
        >
          {each.label}
        </Button>
      ))}
      {allowing("delete").length > 0 && <DeleteRuns idle={allowing("delete")} {...{ runs, size, onDeleted }} />}
    </>
  );
}

function DeleteRuns({ runs, idle, size, onDeleted }: Props & { idle: Run[] }) {
  const current = { going: idle, staying: runs.filter((run) => !idle.includes(run)) };
  // As it stood when the question was put: a run that ends meanwhile must not slip into it.
  const [{ going, staying }, setAsked] = useState(current);
  const remove = async () => {
    await answer(api.POST("/api/removals", { body: { names: going.map(({ id }) => id) } })).catch((error: Refusal) => {
      // The server gives a run's id, and the list only its name.
      const cause = going.length > 1 && going.find(({ id }) => error.message.includes(id));
      throw cause
        ? new Refusal(error.status, `Nothing was deleted, because of ${cause.name}. ${error.message}`)
        : error;
    });
    onDeleted();
  };
  return (
    <DeleteButton
      size={size}
      what={going.length === 1 ? (going[0]?.name ?? "") : count(going.length, "run")}
      onAsk={() => setAsked(current)}
      remove={remove}
    >
      Curves, logs and checkpoints are deleted for good.
      {going.length > 1 && <Names of={going.map(({ name }) => name)} />}
      {staying.length > 0 && (
        <>
          <Text mt="md">What you cannot delete now stays:</Text>
          <Names of={staying.map((run) => `${run.name} (${run.state === "running" ? "running" : `${run.user}'s`})`)} />
        </>
      )}
    </DeleteButton>
  );
}

const Names = ({ of }: { of: string[] }) => (
  <List size="sm" mt="xs" style={{ overflowWrap: "anywhere" }}>
    {of.slice(0, MOST_NAMED).map((name, place) => (
      <List.Item key={place}>{name}</List.Item>
    ))}
    {of.length > MOST_NAMED && <List.Item>and {of.length - MOST_NAMED} more</List.Item>}
  </List>
);
