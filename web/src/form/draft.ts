/** The form holds only text. The server reads it, and says what is wrong with it. */
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, type Run, type Schemas } from "../api/client";

export type FormField = Schemas["FormField"];
type Draft = Schemas["Draft"];
export type Kind = Run["kind"];
/** What was typed, by dotted key. */
export type Typed = Record<string, string>;

export interface Form {
  kind: Kind;
  typed: Typed;
  draft?: Draft;
  known: Known;
  /** The fields that have an effect, given what else is chosen. */
  fields: FormField[];
  set: (changes: Typed) => void;
  problem: (key: string) => string | undefined;
}

export const KIND_KEYS: Record<Kind, string> = { data: "data.path", trial: "trial", command: "command" };

export const sectionOf = (key: string) => key.split(".")[0] ?? key;

export const askDraft = (body: Schemas["DraftRequest"]) => answer(api.POST("/api/forms/drafts", { body }));

export const useFormFields = () =>
  useQuery({ queryKey: ["fields"], queryFn: () => answer(api.GET("/api/forms/fields")) });

export function useDraft(request: Schemas["DraftRequest"]) {
  const [settled] = useDebouncedValue(JSON.stringify(request), 200);
  return useQuery({
    queryKey: ["draft", settled],
    queryFn: () => askDraft(JSON.parse(settled) as typeof request),
    placeholderData: keepPreviousData,
  });
}

export const kindOf = (typed: Typed, otherwise: Kind = "data") =>
  (Object.keys(KIND_KEYS) as Kind[]).find((kind) => typed[KIND_KEYS[kind]]) ?? otherwise;

/** What is known of the chosen data. */
export interface Known {
  task?: string | null;
  input?: FormField["input"];
}

/** While the task or the kind of input is unknown, the keys of each are offered. */
export const isFor = (field: FormField, { task, input }: Known) =>
  (!field.tasks || !task || field.tasks.includes(task)) && (!field.input || !input || field.input === input);

export function applies(field: FormField, kind: Kind, typed: Typed, known: Known) {
  const { key, kinds, only_for } = field;
  const names = typed[`${sectionOf(key)}.name`]?.split(",").map((name) => name.trim()) ?? [""];
  return kinds.includes(kind) && isFor(field, known) && (!only_for || names.every((name) => only_for.includes(name)));
}

/** After a choice such as another optimizer, what it has hidden is kept, but is no part of the run. */
export function withoutHidden(typed: Typed, all: FormField[], kind: Kind, known: Known): Typed {
  const isHidden = (key: string) => {
    const fields = all.filter((field) => field.key === key || sectionOf(field.key) === key);
    return fields.length > 0 && !fields.some((field) => applies(field, kind, typed, known));
  };
  return Object.fromEntries(Object.entries(typed).filter(([key, text]) => text && !isHidden(key)));
}
