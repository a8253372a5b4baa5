/** Queues a run again, or forks it from one of its checkpoints. */
import { Button, Group, Modal, NativeSelect, Stack, Text, Textarea } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { GitFork, RotateCcw } from "lucide-react";
import { useNavigate } from "react-router";
import { answer, api, type RunDetail } from "../api/client";
import { type Fields, Form } from "../components/Form";
import { Note } from "../components/layout";
import { whole } from "../lib/format";

const WAYS = {
  rerun: {
    label: "Rerun",
    icon: RotateCcw,
    about: "A new run with the same code, data, seed and settings, whatever the folder holds now.",
    example: "seed=2",
  },
  fork: {
    label: "Fork",
    icon: GitFork,
    about: "A new run that goes on from a checkpoint, with the optimizer's state. Its length counts from the start.",
    example: "epochs=20\noptimizer.lr=1e-4",
  },
};

export function RepeatButton({ run, how }: { run: RunDetail; how: keyof typeof WAYS }) {
  const way = WAYS[how];
  const navigate = useNavigate();
  const [isAsking, { open, close }] = useDisclosure();
  const request = useMutation({
    meta: { quiet: true },
    mutationFn: (field: Fields) => {
      const params = { path: { run: run.id } };
      const lines = field("changes").split("\n");
      const typed = lines.map((line) => line.trim()).filter(Boolean);
      return how === "fork"
        ? answer(api.POST("/api/runs/{run}/fork", { params, body: { typed, checkpoint: field("checkpoint") } }))
        : answer(api.POST("/api/runs/{run}/rerun", { params, body: { typed } }));
    },
    onSuccess: ({ id, kind }) => navigate(`/${kind === "sweep" ? "sweeps" : "runs"}/${id}`),
  });
  const steps = new Map(
    run.checkpoints.map(({ step, best }) => [String(step), `Step ${whole(step)}${best ? " (best)" : ""}`]),
  );
  return (
    <>
      <Button variant="default" leftSection={<way.icon size={14} />} onClick={open}>
        {way.label}
      </Button>
      <Modal opened={isAsking} onClose={close} title={`${way.label} ${run.name}`}>
        <Form onSubmit={(field) => request.mutate(field)}>
          <Stack>
            <Text>{way.about}</Text>
            {how === "fork" && (
              <NativeSelect
                name="checkpoint"
                label="From"
                data={[
                  { value: "last", label: "The last checkpoint" },
                  ...[...steps].reverse().map(([value, label]) => ({ value, label })),
                ]}
              />
            )}
            <Textarea
              name="changes"
              label="Changes"
              description="One key=value on each line. A comma list makes a sweep."
              placeholder={run.kind === "command" ? "params.lr=1e-4" : way.example}
              rows={3}
              spellCheck={false}
              data-autofocus
            />
            {request.error && <Note tone="failed">{request.error.message}</Note>}
            <Group justify="flex-end">
              <Button type="submit" loading={request.isPending}>
                Queue it
              </Button>
            </Group>
          </Stack>
        </Form>
      </Modal>
    </>
  );
}
