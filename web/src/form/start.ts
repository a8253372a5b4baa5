/** What a new run's form holds when it opens. */
import { answer, api } from "../api/client";
import { exactName } from "../datasets/names";
import { type Code, EXAMPLES, NO_CODE } from "./code";
import { askDraft } from "./draft";
import { fieldsFrom, type Written } from "./written";

export interface Start {
  written: Written;
  code: Code;
}

type Spec = Record<string, unknown>;

/** A run's code, with what `change` makes of its spec. A sweep may have no run left to take code from. */
export async function cloneOf(run: string | undefined, change: (spec: Spec) => Spec): Promise<Start> {
  const origin = run ? await answer(api.GET("/api/runs/{run}/origin", { params: { path: { run } } })) : undefined;
  const { fields } = await askDraft({ spec: change(origin?.spec ?? {}), spellings: origin?.spellings });
  const inherited = origin?.files.map(({ path }) => path) ?? [];
  return { written: fieldsFrom(fields), code: { base: run ?? null, inherited, files: {} } };
}

/**
 * The address holds the fields, and `clone`, the run whose code goes with them. With no fields its spec is taken too,
 * and with `from`, its weights at that step.
 */
export async function startFrom(search: string): Promise<Start> {
  const { clone: run, from, ...typed } = Object.fromEntries(new URLSearchParams(search));
  const written = fieldsFrom(typed);
  if (run) {
    const clone = await cloneOf(run, (spec) => (from ? { ...spec, model: `run:${run}@${from}` } : spec));
    return Object.keys(typed).length ? { ...clone, written } : clone;
  }
  if (written.kind !== "data") return { written, code: { ...NO_CODE, files: EXAMPLES[written.kind].files } };
  const [newest] = typed["data.path"] ? [] : await answer(api.GET("/api/datasets"));
  return { written: fieldsFrom({ ...(newest && { "data.path": exactName(newest) }), ...typed }), code: NO_CODE };
}

/** The environment may hold secrets, so like the code and the YAML it is kept only in the browser's history state. */
export function searchFor({ written, code }: Start) {
  const typed = "typed" in written ? Object.entries(written.typed).filter(([key, text]) => text && key !== "env") : [];
  return new URLSearchParams([...typed, ...(code.base ? [["clone", code.base]] : [])]).toString();
}
