import { Button, Group, Highlight, Text, TextInput } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Download, Search } from "lucide-react";
import { useDeferredValue, useEffect, useMemo, useRef, useState } from "react";
import { answer, api, type RunDetail, type Schemas } from "../api/client";
import { queryClient } from "../api/live";
import { Loaded, Panel } from "../components/layout";
import { bytes, count } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { save } from "../lib/save";

const TAIL_BYTES = 2 ** 18;
const SEARCHED_BYTES = 2 ** 25;
const MOST_MATCHES = 1000;
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

type Part = Schemas["LogPart"];

/** From `offset` to the end. */
async function readFrom(run: string, offset: number): Promise<Part> {
  const part = await answer(api.GET("/api/runs/{run}/log", { params: { path: { run }, query: { offset } } }));
  if (part.end >= part.size || part.end === part.start) return part;
  const rest = await readFrom(run, part.end);
  return { ...rest, start: part.start, text: part.text + rest.text };
}

/** The last `length` bytes or more. Only what is new is fetched, until twice that has piled up. */
async function readTail(run: string, length: number, known?: Part): Promise<Part> {
  if (!known || known.text.length > 2 * length) return readFrom(run, -length);
  const added = await readFrom(run, known.end);
  return { ...added, start: known.start, text: known.text + added.text };
}

/** A progress bar rewrites its line, and only its last state is worth showing. */
const linesOf = (text: string) =>
  text
    .replace(TERMINAL_CODES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "");

export function Log({ run }: { run: RunDetail }) {
  const [params, change] = useAddress();
  const wanted = useDeferredValue(params.get("find") ?? "");
  const [shownBytes, setShownBytes] = useState(TAIL_BYTES);
  const length = wanted ? SEARCHED_BYTES : shownBytes;
  const log = useQuery({
    queryKey: ["log", run.id, length],
    queryFn: ({ queryKey }) => readTail(run.id, length, queryClient.getQueryData<Part>(queryKey)),
    meta: { follows: [`run ${run.id}`], pace: wanted ? 2000 : 500 },
    placeholderData: keepPreviousData,
  });
  const text = log.data?.text ?? "";
  const lines = useMemo(() => linesOf(wanted ? text : text.slice(-2 * shownBytes)), [text, wanted, shownBytes]);
  const matches = wanted ? lines.filter((line) => line.toLowerCase().includes(wanted.toLowerCase())) : null;

  const screen = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useEffect(() => {
    if (follows.current) screen.current?.scrollTo({ top: screen.current.scrollHeight });
  }, [lines]);

  return (
    <Panel>
      <Group mb="sm" gap="sm">
        <TextInput
          size="xs"
          w={240}
          aria-label="Search the log"
          placeholder="Search the log"
          leftSection={<Search size={14} />}
          defaultValue={wanted}
          onChange={(event) => change({ find: event.target.value })}
        />
        <Text size="xs" c="dimmed" role="status">
          {matches && count(matches.length, "matching line")}
          {matches && Boolean(log.data?.start) && ` in the last ${bytes(length)}`}
          {matches && matches.length > MOST_MATCHES && `, of which the last ${MOST_MATCHES} are shown`}
        </Text>
        <Group ml="auto" gap="xs">
          {!matches && Boolean(log.data?.start) && (
            <Button size="xs" variant="default" onClick={() => setShownBytes(4 * shownBytes)}>
              Show earlier lines
            </Button>
          )}
          <Button
            size="xs"
            variant="default"
            leftSection={<Download size={14} />}
            onClick={() => void readFrom(run.id, 0).then((all) => save(new Blob([all.text]), `${run.id}.log`))}
          >
            Download
          </Button>
        </Group>
      </Group>
      <Loaded query={log}>
        {() => (
          <pre
            ref={screen}
            className="terminal"
            style={{ height: "58vh" }}
            role="group"
            aria-label="Log"
            tabIndex={0}
            onScroll={({ currentTarget: box }) =>
              (follows.current = box.scrollHeight - box.scrollTop - box.clientHeight < 40)
            }
          >
            {matches ? (
              <Highlight span inherit highlight={wanted}>
                {matches.slice(-MOST_MATCHES).join("\n")}
              </Highlight>
            ) : (
              lines.join("\n") || "Nothing has been printed yet."
            )}
          </pre>
        )}
      </Loaded>
    </Panel>
  );
}
