/**
 * The spec that is being written. It is held once, as fields or as YAML, and that is what is submitted.
 * Every field of it is on screen, be it one that has no effect or one that the form does not know.
 */
import type { Dataset, Run, Schemas } from "../api/client";
import { findDataset } from "../datasets/names";

export type FormField = Schemas["FormField"];
export type Kind = Run["kind"];
/** What was typed, by dotted key. */
export type Typed = Record<string, string>;
/** A key that is undefined is taken out of the form, where an empty one stays in sight. */
export type Changes = Record<string, string | undefined>;

export interface Fields {
  kind: Kind;
  typed: Typed;
  /** What a choice, such as another optimizer, has put out of use. It returns if that choice is taken back. */
  aside: Typed;
}

export type Written = Fields | { kind: Kind; yaml: string };

/** What decides whether a key has an effect. */
export interface Context {
  all: FormField[];
  datasets: Dataset[];
}

export const KIND_KEYS: Record<Kind, string> = { data: "data.path", trial: "trial", command: "command" };

export const sectionOf = (key: string) => key.split(".")[0] ?? key;

export function fieldsFrom(typed: Typed, otherwise: Kind = "data"): Fields {
  const kind = (Object.keys(KIND_KEYS) as Kind[]).find((each) => typed[KIND_KEYS[each]]) ?? otherwise;
  return { kind, typed, aside: {} };
}

export const given = (typed: Typed): Typed => Object.fromEntries(Object.entries(typed).filter(([, text]) => text));

export const requestFor = (written: Written): Schemas["DraftRequest"] =>
  "yaml" in written ? { yaml: written.yaml } : { fields: given(written.typed) };

/** Whether a path names files, and not a dataset that is imported already. */
export const isSource = (path = "") => /^(\/|s3:)/.test(path);

/** While the task or the kind of input is unknown, the keys of each are offered. */
export const isFor = (field: FormField, task?: string | null, input?: Dataset["input"]) =>
  (!field.tasks || !task || field.tasks.includes(task)) && (!field.input || !input || field.input === input);

export const isImportOption = ({ key }: FormField) => /^data\.(?!path$|folds?$)/.test(key);

function applies(field: FormField, { kind, typed }: Omit<Fields, "aside">, { datasets }: Context) {
  const { key, kinds, only_for } = field;
  const dataset = findDataset(datasets, typed["data.path"]);
  const names = (typed[`${sectionOf(key)}.name`] ?? typed[`${sectionOf(key)}.strategy`] ?? "")
    .split(",")
    .map((name) => name.trim());
  return (
    kinds.includes(kind) &&
    isFor(field, dataset?.task ?? typed["data.task"], dataset?.task ? dataset.input : undefined) &&
    (!only_for || names.every((name) => only_for.includes(name))) &&
    (!isImportOption(field) || isSource(typed["data.path"]))
  );
}

function hasEffect(key: string, fields: Omit<Fields, "aside">, context: Context) {
  // Your own code builds its network, and takes only a run's weights.
  if (key === "model.name" && fields.kind !== "data") return Boolean(fields.typed[key]?.startsWith("run:"));
  return context.all.some(
    (field) => [field.key, sectionOf(field.key)].includes(key) && applies(field, fields, context),
  );
}

/** Only an edit sets a key aside. One that came without effect, as from YAML, stays in sight with its mistake. */
export function edited(before: Fields, changes: Changes, context: Context, kind = before.kind): Fields {
  const entries = Object.entries({ ...before.aside, ...before.typed, ...changes });
  const every = Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
  const after: Fields = { kind, typed: {}, aside: {} };
  for (const [key, text] of Object.entries(every)) {
    const mayGo = !(key in changes) && (key in before.aside || hasEffect(key, before, context));
    after[mayGo && !hasEffect(key, { kind, typed: every }, context) ? "aside" : "typed"][key] = text;
  }
  return after;
}

const STRAY = { group: "Other", placeholder: "none" };

const unknownField = (key: string): FormField => ({
  ...{ key, label: key, description: "", options: [], shape: "value", ...STRAY },
  ...{ kinds: [], tasks: null, input: null, only_for: null },
});

/** Those that have an effect, and one for whatever else the spec holds. */
export function shownFields(fields: Fields, context: Context): FormField[] {
  const shown = context.all.filter(
    (field) => applies(field, fields, context) || (field.group && field.key in fields.typed),
  );
  const isShown = (key: string) =>
    shown.some((field) => field.key === key) ||
    (key === "augment" && fields.typed[key] === "none" && hasEffect(key, fields, context));
  const others = Object.keys(fields.typed).filter((key) => !isShown(key));
  return [
    ...shown,
    ...others.map((key) => ({ ...unknownField(key), ...context.all.find((field) => field.key === key), ...STRAY })),
  ];
}
