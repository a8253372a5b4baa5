import { answer, api, Refusal } from "../api/client";
import { usesCode } from "./code";
import { askDraft } from "./draft";
import type { Start } from "./start";
import { fieldsFrom, requestFor } from "./written";

const LETTERS = "abcdefghjkmnpqrstuvwxyz";

/** As the server makes them: a letter, and then seven letters or digits. */
export const newId = () =>
  [...crypto.getRandomValues(new Uint32Array(8))]
    .map((draw, place) => `${LETTERS}23456789`[draw % (LETTERS.length + (place ? 8 : 0))])
    .join("");

/** Queues the run or the sweep, and answers with the address of its page. One `id` is queued once, however often it is sent. */
export async function submit({ written, code: { base, inherited, files } }: Start, id: string) {
  const { spec, fields, problems, runs, spellings } = await askDraft(requestFor(written));
  if (problems.length) throw new Refusal(422, "The spec has mistakes.", problems);
  const hasCode = usesCode(fieldsFrom(fields)) && inherited.length + Object.keys(files).length > 0;
  const code = hasCode ? await answer(api.POST("/api/forms/code", { body: { base, files } })) : undefined;
  const body = { id, spec, spellings, ...code };
  if (runs) return `/sweeps/${(await answer(api.POST("/api/sweeps", { body }))).id}`;
  return `/runs/${(await answer(api.POST("/api/runs", { body }))).id}`;
}
