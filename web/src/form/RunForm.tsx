import { Button, Group, SegmentedControl, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { useNavigate } from "react-router";
import { Note, Panel } from "../components/layout";
import { LazyEditor } from "../components/LazyEditor";
import { count } from "../lib/format";
import { useRights } from "../people/rights";
import { EXAMPLES, usesCode } from "./code";
import { CodeFiles } from "./CodeFiles";
import { DatasetChoice, useChosenDataset } from "./DatasetChoice";
import {
  applies,
  askDraft,
  type Form,
  type FormField,
  type Kind,
  KIND_KEYS,
  kindOf,
  type Typed,
  useDraft,
  withoutHidden,
} from "./draft";
import { SpecField } from "./Field";
import { Settings } from "./Settings";
import type { Start } from "./start";
import { submit } from "./submit";

const KEEP_AFTER_MS = 400;
const KINDS: Record<Kind, { label: string; about: string }> = {
  data: {
    label: "Images or texts",
    about: "A dataset is all it takes. Stoker chooses the network and its settings to suit it.",
  },
  trial: { label: "My model", about: "Your PyTorch model and data, in Stoker's loop." },
  command: { label: "My script", about: "Your own program, in any framework." },
};

export function RunForm({ all, start }: { all: FormField[]; start: Start }) {
  const navigate = useNavigate();
  const { runsCode } = useRights();
  const [everything, setTyped] = useState(start.typed);
  const [kind, setKind] = useState(kindOf(start.typed));
  const dataset = useChosenDataset({ typed: everything });
  const [task, input] = [dataset?.task ?? everything["data.task"], dataset?.task ? dataset.input : null];
  const known = useMemo(() => ({ task, input }), [task, input]);
  const typed = useMemo(() => withoutHidden(everything, all, kind, known), [everything, all, kind, known]);
  const [code, setCode] = useState(start.code);
  // While the YAML is being edited, it is the spec, and the fields wait.
  const [yaml, setYaml] = useState<string | null>(null);
  const request = yaml === null ? { fields: typed } : { yaml };
  const draft = useDraft(request);

  useEffect(() => {
    // The environment may hold secrets, so like the code it outlives a reload without being in the address.
    const search = new URLSearchParams({ ...typed, ...(code.base && { clone: code.base }) });
    search.delete("env");
    const state: Start = { typed, code };
    const keep = () => navigate({ search: search.toString() }, { replace: true, preventScrollReset: true, state });
    const timer = setTimeout(keep, KEEP_AFTER_MS);
    return () => clearTimeout(timer);
  }, [navigate, typed, code]);

  const run = useMutation({
    meta: { quiet: true },
    mutationFn: () => submit(request, code),
    onSuccess: (page) => navigate(page),
  });
  const convert = useMutation({
    mutationFn: () => askDraft(request),
    onSuccess: ({ fields, yaml: text }) => {
      setYaml(yaml === null ? text : null);
      setTyped(fields);
      setKind(kindOf(fields, kind));
    },
  });

  const set = (changes: Typed) => {
    run.reset();
    setTyped((before) => ({ ...before, ...changes }));
  };
  const takeExample = (of: Kind) => {
    set(EXAMPLES[of].typed);
    setCode({ ...code, files: { ...EXAMPLES[of].files, ...code.files } });
  };
  const changeKind = (next: Kind) => {
    setKind(next);
    set(
      Object.fromEntries(
        Object.keys(typed)
          .filter((key) => key.startsWith("model."))
          .map((key) => [key, ""]),
      ),
    );
    if (next !== "data" && !everything[next]) takeExample(next);
  };

  const isBegun = yaml !== null || Boolean(typed[KIND_KEYS[kind]]);
  const problems = run.error?.problems?.length
    ? run.error.problems
    : (draft.data?.problems ?? []).filter(({ field }) => field || isBegun);
  const isImported = !/^(\/|s3:)/.test(typed["data.path"] ?? "");
  const isOffered = ({ key }: FormField) =>
    key in typed ||
    ((runsCode || key !== "env") &&
      (key.startsWith("model.")
        ? kind === "data" || key === "model.name"
        : !isImported || !/^data\.(?!path|folds)/.test(key)));
  const form: Form = {
    kind,
    typed,
    set,
    known,
    draft: draft.data,
    fields: all.filter((field) => applies(field, kind, typed, known) && isOffered(field)),
    problem: (key) => problems.find(({ field }) => field === key || field.startsWith(`${key}.`))?.message,
  };
  const editor = usesCode(kind, typed) && (
    <CodeFiles
      key={kind}
      code={code}
      onChange={setCode}
      focus={typed.trial ?? typed.command ?? typed["model.name"] ?? ""}
    />
  );
  const refusal = run.error && !run.error.problems?.length ? run.error : draft.error;
  const runs = draft.data?.runs;

  return (
    <div className="form">
      <Stack miw={0}>
        {yaml !== null ? (
          <Panel title="The spec" about="The same as a file for stoker train.">
            <LazyEditor
              name="spec.yaml"
              initial={yaml}
              onChange={(text) => {
                run.reset();
                setYaml(text);
              }}
            />
          </Panel>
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
                    onChange={(next) => changeKind(next as Kind)}
                  />
                )
              }
            >
              {kind === "data" ? (
                <DatasetChoice form={form} />
              ) : (
                <Stack>
                  <SpecField form={form} name={kind} />
                  {editor}
                  <SpecField form={form} name="params" />
                </Stack>
              )}
            </Panel>
            <Settings form={form} code={editor} onWrite={() => takeExample("data")} />
          </>
        )}
      </Stack>
      <Stack className="panel" gap="sm">
        {yaml === null && <SpecField form={form} name="name" />}
        <Button
          size="md"
          fz="sm"
          leftSection={<Play size={15} />}
          disabled={!isBegun}
          loading={run.isPending}
          onClick={() => run.mutate()}
        >
          {runs ? `Start a sweep of ${count(runs, "run")}` : "Start training"}
        </Button>
        {refusal && <Note tone="failed">{refusal.message}</Note>}
        {problems.length > 0 && (
          <Note tone="failed">
            {problems.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join("\n")}
          </Note>
        )}
        <Group justify="space-between" mt="xs">
          <Text size="xs" c="dimmed">
            {yaml === null ? "As a spec" : "Comments are not kept."}
          </Text>
          <Button size="compact-xs" variant="default" onClick={() => convert.mutate()}>
            {yaml === null ? "Edit as YAML" : "Back to the form"}
          </Button>
        </Group>
        {yaml === null && (
          <pre className="terminal" role="group" aria-label="The spec" tabIndex={0} style={{ maxHeight: "40vh" }}>
            {draft.data?.yaml || "# Nothing is chosen yet"}
          </pre>
        )}
      </Stack>
    </div>
  );
}
