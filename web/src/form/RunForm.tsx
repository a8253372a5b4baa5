import { Button, Group, SegmentedControl, Stack, Text } from "@mantine/core";
import { Play } from "lucide-react";
import { Note, Panel } from "../components/layout";
import { LazyEditor } from "../components/LazyEditor";
import { findDataset } from "../datasets/names";
import { count } from "../lib/format";
import { useRights } from "../people/rights";
import { mainFile, usesCode } from "./code";
import { CodeFiles } from "./CodeFiles";
import { DatasetChoice } from "./DatasetChoice";
import { type Form, problemAt, useDraft } from "./draft";
import { SpecField } from "./Field";
import { Settings } from "./Settings";
import type { Start } from "./start";
import { useWriting } from "./useWriting";
import { type Context, fieldsFrom, type Kind, KIND_KEYS, requestFor, shownFields } from "./written";

const KINDS: Record<Kind, { label: string; about: string }> = {
  data: {
    label: "Images or texts",
    about: "A dataset is all it takes. Stoker chooses the network and its settings to suit it.",
  },
  trial: { label: "My model", about: "Your PyTorch model and data, in Stoker's loop." },
  command: { label: "My script", about: "Your own program, in any framework." },
};

export function RunForm({ context, start }: { context: Context; start: Start }) {
  const { runsCode } = useRights();
  const writing = useWriting(start, context);
  const { written, code, refusal } = writing;
  const draft = useDraft(requestFor(written));
  const isYaml = "yaml" in written;
  const fields = isYaml ? fieldsFrom(draft.data?.fields ?? {}) : written;
  const { kind, typed } = fields;

  const isBegun = isYaml || Boolean(typed[KIND_KEYS[kind]]);
  const problems = refusal?.problems?.length
    ? refusal.problems
    : (draft.data?.problems ?? []).filter(({ field }) => field || isBegun);
  const failure = refusal && !refusal.problems?.length ? refusal : draft.error;
  const form: Form = {
    ...fields,
    draft: draft.data,
    dataset: findDataset(context.datasets, typed["data.path"]),
    fields: shownFields(fields, context).filter(({ key }) => key in typed || !draft.data?.idle.includes(key)),
    set: writing.set,
    problem: (key) => problemAt(problems, key),
  };
  const first = mainFile(code, fields);
  const editor = runsCode && usesCode(fields) && (
    <CodeFiles key={first} code={code} first={first} onChange={writing.setFiles} />
  );
  const runs = draft.data?.runs;

  return (
    <div className="form">
      <Stack miw={0}>
        {isYaml ? (
          <>
            <Panel title="The spec" about="The same as a file for stoker train. Escape and then Tab leaves the editor.">
              <LazyEditor name="spec.yaml" value={written.yaml} onChange={writing.setYaml} />
            </Panel>
            {editor && <Panel title="Its code">{editor}</Panel>}
          </>
        ) : (
          <>
            <Panel
              title="What to train"
              about={KINDS[kind].about}
              actions={
                runsCode && (
                  <SegmentedControl
                    size="xs"
                    aria-label="Kind of run"
                    data={Object.entries(KINDS).map(([value, { label }]) => ({ value, label }))}
                    value={kind}
                    onChange={(next) => writing.setKind(next as Kind)}
                  />
                )
              }
            >
              {kind === "data" ? (
                <DatasetChoice form={form} datasets={context.datasets} />
              ) : (
                <Stack>
                  <SpecField form={form} name={kind} />
                  {editor}
                  <SpecField form={form} name="params" />
                </Stack>
              )}
            </Panel>
            <Settings form={form} code={editor} onWrite={writing.writeNetwork} />
          </>
        )}
      </Stack>
      <Stack className="panel" gap="sm">
        {!isYaml && <SpecField form={form} name="name" />}
        <Button
          size="md"
          fz="sm"
          leftSection={<Play size={15} />}
          disabled={!isBegun}
          loading={writing.isSending}
          onClick={writing.submit}
        >
          {runs ? `Start a sweep of ${count(runs, "run")}` : "Start training"}
        </Button>
        <Group justify="space-between" mt="xs">
          <Text size="xs" c="dimmed">
            {isYaml ? "The form keeps no comments." : "As a spec"}
          </Text>
          <Button size="compact-xs" variant="default" onClick={writing.convert}>
            {isYaml ? "Back to the form" : "Edit as YAML"}
          </Button>
        </Group>
        {failure && <Note tone="failed">{failure.message}</Note>}
        {problems.length > 0 && (
          <Note tone="failed">
            {problems.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join("\n")}
          </Note>
        )}
        {!isYaml && (
          <pre
            className="terminal"
            role="group"
            aria-label="The spec"
            aria-busy={!draft.isCurrent}
            tabIndex={0}
            style={{ maxHeight: "40vh" }}
          >
            {draft.data?.yaml || "# Nothing is chosen yet"}
          </pre>
        )}
      </Stack>
    </div>
  );
}
