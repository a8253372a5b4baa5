/** Choosing the network, and where its code and weights come from. */
import { Button, Group } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Code2, FileUp } from "lucide-react";
import { useRuns } from "../api/queries";
import { upload } from "../api/upload";
import { PickButton } from "../components/files";
import type { Picked } from "../lib/files";
import { metric } from "../lib/format";
import { useRights } from "../people/rights";
import type { Form } from "./draft";
import { SpecField } from "./Field";

// Your own code builds its network.
const FIRST_WEIGHTS = { label: "First weights", placeholder: "none", description: "A run to start from, as run:ID." };

export function NetworkField({ form }: { form: Form }) {
  const runs =
    useRuns({ filter: `kind=${form.kind}`, state: ["finished"], limit: 20 }).data?.runs.filter(
      (run) => run.checkpoint,
    ) ?? [];
  const networks = form.draft?.networks;
  const groups = { ...(form.kind === "data" && networks), "Go on from a run": runs.map((run) => `run:${run.id}`) };
  const describe = (option: string) => {
    const run = runs.find(({ id }) => option === `run:${id}`);
    if (!run) return option;
    const name = `val/${run.score}`;
    return `${run.name} (${name in run.summary ? `${run.score} ${metric(name, run.summary[name])}` : run.id})`;
  };
  const field = form.fields.find(({ key }) => key === "model.name");
  return (
    <SpecField
      {...(field && form.kind !== "data" && { field: { ...field, ...FIRST_WEIGHTS } })}
      form={form}
      name="model.name"
      options={Object.entries(groups).flatMap(([group, items]) => (items.length ? { group, items } : []))}
      describeOption={describe}
    />
  );
}

export function NetworkSources({ form, onWrite }: { form: Form; onWrite: () => void }) {
  const weights = useMutation({
    mutationFn: async (picked: Picked[]) => `${await upload(picked)}/${picked[0]?.path}`,
    onSuccess: (path) => form.set({ "model.weights": path }),
  });
  if (!useRights().runsCode || form.dataset?.input === "text") return null;
  return (
    <Group gap="xs">
      <Button size="xs" variant="default" leftSection={<Code2 size={14} />} onClick={onWrite}>
        Write your own network
      </Button>
      <PickButton size="xs" loading={weights.isPending} leftSection={<FileUp size={14} />} onPick={weights.mutate}>
        Upload weights
      </PickButton>
    </Group>
  );
}
