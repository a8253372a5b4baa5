import { Accordion, Stack, Text } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { Tiles } from "../components/layout";
import { Augmentation } from "./Augmentation";
import { GpuChoice } from "./GpuChoice";
import type { Form } from "./draft";
import { SpecField } from "./Field";
import { NetworkField, NetworkSources } from "./network";
import { SchedulePreview } from "./SchedulePreview";
import { sectionOf } from "./written";

/** `code` is the editor, when the network is the user's own. */
export function Settings({ form, code, onWrite }: { form: Form; code: ReactNode; onWrite: () => void }) {
  const [opened, setOpened] = useState<string[]>([]);
  const titles = [...new Set(form.fields.flatMap(({ group }) => group ?? []))];

  const contents = (title: string, inside: string[]) => {
    const has = (section: string) => inside.some((key) => key.startsWith(`${section}.`) && title !== "Other");
    const fields = (of: Form) => (
      <Tiles width={220}>
        {inside.map((key) =>
          key === "model.name" ? <NetworkField key={key} form={of} /> : <SpecField key={key} form={of} name={key} />,
        )}
      </Tiles>
    );
    if (has("augment")) return <Augmentation form={form} fields={fields} />;
    return (
      <>
        {has("search") && (
          <Text c="dimmed">
            Several values in any field, such as 0.1, 0.01, make a sweep over all of their combinations. For a cleverer
            search, choose it here.
          </Text>
        )}
        {fields(form)}
        {has("model") && form.kind === "data" && (
          <>
            <NetworkSources form={form} onWrite={onWrite} />
            {code}
          </>
        )}
        {has("schedule") && <SchedulePreview form={form} />}
        {has("resources") && <GpuChoice form={form} />}
      </>
    );
  };

  return (
    <Accordion className="panel flush settings" multiple order={2} value={opened} onChange={setOpened}>
      {titles.map((title) => {
        const fields = form.fields.filter(({ group }) => group === title);
        const inside = fields.map(({ key }) => key);
        const id = title.replaceAll(" ", "-");
        const problem = inside.map(form.problem).find(Boolean);
        const given = fields.flatMap(({ key, label }) => (form.typed[key] ? `${label} ${form.typed[key]}` : []));
        // A whole section may be given at once, as in `augment: none`.
        const summary = given.join(" · ") || form.typed[sectionOf(inside[0] ?? "")];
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
