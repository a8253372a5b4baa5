/** What can be done to one run or to many. */
import { Button, Group, Modal, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Ban, Pause, Play, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import { answer, api, Refusal, type Run, type Schemas } from "../api/client";
import { count } from "../lib/format";

const STEERING = [
  { action: "pause", label: "Pause", icon: Pause, suits: (run: Run) => ["queued", "running"].includes(run.state) },
  {
    action: "resume",
    label: "Resume",
    icon: Play,
    suits: (run: Run) =>
      !run.standalone && (["paused", "failed", "cancelled"].includes(run.state) || run.stopped_early),
  },
  {
    action: "cancel",
    label: "Cancel",
    icon: Ban,
    suits: (run: Run) => ["queued", "running", "paused"].includes(run.state),
  },
] as const;

/** One refusal does not keep the other runs from being served. */
async function forEach(runs: Run[], act: (run: Run) => Promise<unknown>) {
  const refusals: string[] = [];
  for (const run of runs) await act(run).catch((error: Refusal) => refusals.push(error.message));
  const more = refusals.length > 1 ? ` ${count(refusals.length - 1, "other run")} failed too.` : "";
  if (refusals.length) throw new Refusal(409, refusals[0] + more);
}

export const useChange = (runs: Run[]) =>
  useMutation({
    mutationFn: (changes: (run: Run) => Schemas["RunChange"]) =>
      forEach(runs, (run) =>
        answer(api.PATCH("/api/runs/{run}", { params: { path: { run: run.id } }, body: changes(run) })),
      ),
  });

export function RunActions({ runs, size, onDeleted }: { runs: Run[]; size?: string; onDeleted: () => void }) {
  const steer = useMutation({
    mutationFn: ({ action, suits }: (typeof STEERING)[number]) =>
      // The waiting ones first, or each would start as the one before it stopped.
      forEach(
        runs.filter(suits).sort((a, b) => Number(a.state === "running") - Number(b.state === "running")),
        ({ id }) => answer(api.POST("/api/runs/{run}/actions/{action}", { params: { path: { run: id, action } } })),
      ),
  });
  const idle = runs.filter((run) => run.state !== "running");
  const remove = async () => {
    await forEach(idle, ({ id }) => answer(api.DELETE("/api/runs/{run}", { params: { path: { run: id } } })));
    onDeleted();
  };
  return (
    <>
      {STEERING.filter(({ suits }) => runs.some(suits)).map((each) => (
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
          {idle.length < runs.length && " Runs that are running stay."}
        </DeleteButton>
      )}
    </>
  );
}

export function DeleteButton(props: {
  what: string;
  size?: string;
  remove: () => Promise<unknown>;
  children: ReactNode;
}) {
  const [isAsking, { open, close }] = useDisclosure();
  const removal = useMutation({ mutationFn: props.remove, onSettled: close });
  return (
    <>
      <Button size={props.size} variant="default" leftSection={<Trash2 size={14} />} onClick={open}>
        Delete
      </Button>
      <Modal opened={isAsking} onClose={close} title={`Delete ${props.what}?`}>
        <Text>{props.children}</Text>
        <Group justify="flex-end" mt="lg" gap="xs">
          <Button variant="default" onClick={close} data-autofocus>
            Keep
          </Button>
          <Button color="red.9" loading={removal.isPending} onClick={() => removal.mutate()}>
            Delete
          </Button>
        </Group>
      </Modal>
    </>
  );
}
