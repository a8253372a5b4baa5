/** What a new run's form holds when it opens. */
import { answer, api } from "../api/client";
import { exactName } from "../datasets/names";
import { type Code, EXAMPLES, NO_CODE } from "./code";
import { askDraft, kindOf, type Typed } from "./draft";

export interface Start {
  typed: Typed;
  code: Code;
}

/**
 * The address holds the fields, and `clone`, the run whose code goes with them. With no fields its spec is taken too,
 * and with `from`, its weights at that step.
 */
export async function startFrom(search: string): Promise<Start> {
  const { clone: run, from, ...given } = Object.fromEntries(new URLSearchParams(search));
  if (run) {
    const { spec, files } = await answer(api.GET("/api/runs/{run}/origin", { params: { path: { run } } }));
    const further = from ? { ...spec, model: `run:${run}@${from}` } : spec;
    const typed = Object.keys(given).length ? given : (await askDraft({ spec: further })).fields;
    return { typed, code: { base: run, inherited: files.map(({ path }) => path), files: {} } };
  }
  if (kindOf(given) !== "data") return { typed: given, code: { ...NO_CODE, files: EXAMPLES[kindOf(given)].files } };
  const [newest] = given["data.path"] ? [] : await answer(api.GET("/api/datasets"));
  return { typed: { ...(newest && { "data.path": exactName(newest) }), ...given }, code: NO_CODE };
}
