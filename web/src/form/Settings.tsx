import { Accordion, Stack, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { Tiles } from "../components/layout";
import { CardChoice } from "./CardChoice";
import { type Form, sectionOf } from "./draft";
import { SpecField } from "./Field";
import { labelOf } from "./labels";
import { NetworkField, NetworkSources } from "./network";
import { Augmentation, SchedulePreview } from "./previews";

/** The spec's keys by theme. A key that is in none of these appears under Other. */
const GROUPS: Record<string, string[]> = {
  Model: ["model"],
  "Length, batch and seed": ["epochs", "steps", "batch_size", "accumulate", "seed", "shuffle"],
  Optimizer: ["optimizer", "clip_grad_norm", "label_smoothing", "class_weights", "ema"],
  "Learning-rate schedule": ["schedule"],
  Augmentation: ["augment"],
  "Validation and checkpoints": ["validate_every", "checkpoint_every", "keep_checkpoints", "best"],
  "GPUs and speed": ["resources", "precision", "compile", "loader_workers", "deterministic"],
  "Parallel strategy": ["parallel"],
  Sweep: ["search"],
  "Queue and limits": ["priority", "after", "time_limit", "max_restarts", "hang_timeout", "stop_grace"],
  Environment: ["python", "setup", "env", "tensorboard"],
  "Import options": ["data"],
};
const OUTSIDE_GROUPS = ["name", "data.path", "trial", "command", "params"];

const groupOf = (key: string) =>
  Object.keys(GROUPS).find((group) => GROUPS[group]?.includes(sectionOf(key))) ?? "Other";

const rank = (group: string, key: string) => GROUPS[group]?.indexOf(sectionOf(key)) ?? 0;

/** `code` is the editor, when the network is the user's own. */
export function Settings({ form, code, onWrite }: { form: Form; code: ReactNode; onWrite: () => void }) {
  const keys = form.fields.map(({ key }) => key).filter((key) => !OUTSIDE_GROUPS.includes(key));
  const [opened, setOpened] = useState<string[]>([]);
  const groups = [...Object.keys(GROUPS), "Other"]
    .map((title) => ({
      title,
      keys: keys.filter((key) => groupOf(key) === title).sort((a, b) => rank(title, a) - rank(title, b)),
    }))
    .filter((group) => group.keys.length);

  const contents = (title: string, inside: string[]) => {
    const fields = (
      <Tiles width={220}>
        {inside.map((key) =>
          key === "model.name" ? (
            <NetworkField key={key} form={form} />
          ) : (
            <SpecField key={key} form={form} name={key} />
          ),
        )}
      </Tiles>
    );
    if (title === "Augmentation") return <Augmentation form={form}>{fields}</Augmentation>;
    return (
      <>
        {title === "Sweep" && (
          <Text c="dimmed">
            Several values in any field, such as 0.1, 0.01, make a sweep over all of their combinations. For a cleverer
            search, choose it here.
          </Text>
        )}
        {fields}
        {title === "Model" && form.kind === "data" && (
          <>
            <NetworkSources form={form} onWrite={onWrite} />
            {code}
          </>
        )}
        {title === "Learning-rate schedule" && <SchedulePreview form={form} />}
        {title === "GPUs and speed" && <CardChoice form={form} />}
      </>
    );
  };

  return (
    <Accordion className="panel flush settings" multiple order={2} value={opened} onChange={setOpened}>
      {groups.map(({ title, keys: inside }) => {
        const given = Object.entries(form.typed).filter(
          ([key]) => groupOf(key) === title && !OUTSIDE_GROUPS.includes(key),
        );
        const id = title.replaceAll(" ", "-");
        const problem = inside.map(form.problem).find(Boolean);
        const summary = given.map(([key, text]) => `${labelOf(key)} ${text}`).join(" · ");
        return (
          <Accordion.Item key={title} value={id}>
            <Accordion.Control>
              <Text span fw={550} style={{ whiteSpace: "nowrap" }}>
                {title}
              </Text>
              <Text span size="xs" truncate c={problem ? "var(--failed)" : summary ? "var(--accent)" : "dimmed"}>
                {problem ? "Has a mistake" : summary || "Defaults"}
              </Text>
            </Accordion.Control>
            <Accordion.Panel>{opened.includes(id) && <Stack pb="xs">{contents(title, inside)}</Stack>}</Accordion.Panel>
          </Accordion.Item>
        );
      })}
    </Accordion>
  );
}
