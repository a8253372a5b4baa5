/** What can be done to one run or to many. */
import { Button, List } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Ban, Pause, Play } from "lucide-react";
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

export function RunActions({ runs, size, onDeleted }: { runs: Run[]; size?: string; onDeleted: () => void }) {
  const allowing = useRunActions(runs);
  const steer = useMutation({
    mutationFn: ({ action }: (typeof STEERING)[number]) =>
      // The waiting ones first, or each would start as the one before it stopped.
      forEach(
        allowing(action).sort((a, b) => Number(a.state === "running") - Number(b.state === "running")),
        ({ id }) => answer(api.POST("/api/runs/{run}/actions/{action}", { params: { path: { run: id, action } } })),
      ),
  });
  const idle = allowing("delete");
  const remove = async () => {
    await answer(api.POST("/api/removals", { body: { names: idle.map(({ id }) => id) } }));
    onDeleted();
  };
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
      {idle.length > 0 && (
        <DeleteButton
          size={size}
          what={idle.length === 1 ? (idle[0]?.name ?? "") : count(idle.length, "run")}
          remove={remove}
        >
          Curves, logs and checkpoints are deleted for good.
          {idle.length < runs.length && " Runs that are running, and other people's, stay."}
          {runs.length > 1 && (
            <List size="sm" mt="xs">
              {idle.slice(0, MOST_NAMED).map(({ id, name }) => (
                <List.Item key={id}>{name}</List.Item>
              ))}
              {idle.length > MOST_NAMED && <List.Item>and {idle.length - MOST_NAMED} more</List.Item>}
            </List>
          )}
        </DeleteButton>
      )}
    </>
  );
}
