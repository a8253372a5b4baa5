/** Reading a run's log, which may be far too large to fetch. */
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, type Schemas } from "../api/client";
import { queryClient } from "../api/live";

type Part = Schemas["LogPart"];
type Matches = Schemas["LogMatches"];

const MOST_MATCHES = 1000;
const CONTEXT_BYTES = 2 ** 15;
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])/g;

/** A progress bar rewrites its line, and only its last state is worth showing. */
export const linesOf = (text: string) =>
  text
    .replace(TERMINAL_CODES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "");

const read = (run: string, offset: number, length?: number) =>
  answer(api.GET("/api/runs/{run}/log", { params: { path: { run }, query: { offset, length } } }));

/** The last `length` bytes or more. Only what is new is fetched, until twice that has piled up. */
async function readTail(run: string, length: number, known?: Part): Promise<Part> {
  let tail = known && known.text.length <= 2 * length ? known : undefined;
  for (;;) {
    const part = await read(run, tail?.end ?? -length);
    if (tail && part.size - part.end > length) return readTail(run, length);
    tail = { ...part, start: (tail ?? part).start, text: (tail?.text ?? "") + part.text };
    if (part.end >= part.size || part.end === part.start) return tail;
  }
}

export const useTail = (run: string, length: number) =>
  useQuery({
    queryKey: ["log", run, length],
    queryFn: ({ queryKey }) => readTail(run, length, queryClient.getQueryData<Part>(queryKey)),
    meta: { follows: [`run ${run}`], pace: 500 },
    placeholderData: keepPreviousData,
  });

/** The line that starts at `offset`, and those around it. */
export const useAround = (run: string, offset: number) =>
  useQuery({
    queryKey: ["log around", run, offset],
    queryFn: async () => {
      const start = Math.max(0, offset - CONTEXT_BYTES);
      const [before, after] = await Promise.all([read(run, start, offset - start), read(run, offset, CONTEXT_BYTES)]);
      const [line, ...later] = linesOf(after.text);
      return { earlier: linesOf(before.text).slice(start ? 1 : 0), line, later };
    },
  });

/** The server searches a stretch at a time. Each answer shows at once, and a log that grows is searched only onward. */
export const useMatches = (run: string, text: string) =>
  useQuery({
    queryKey: ["log matches", run, text],
    queryFn: async ({ queryKey, signal }) => {
      let known = queryClient.getQueryData<Matches>(queryKey);
      do {
        const params = { path: { run }, query: { text, offset: known?.end } };
        const more = await answer(api.GET("/api/runs/{run}/log/matches", { params, signal }));
        const matches = [...(known?.matches ?? []), ...more.matches].slice(-MOST_MATCHES);
        known = { ...more, matches, count: (known?.count ?? 0) + more.count };
        queryClient.setQueryData(queryKey, known);
      } while (!known.done);
      return known;
    },
    meta: { follows: [`run ${run}`], pace: 1000 },
    // One that was left halfway goes on.
    staleTime: 0,
  });
