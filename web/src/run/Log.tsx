import { Button, Group, Highlight, Text, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Download, Search } from "lucide-react";
import { type ComponentProps, useEffect, useMemo, useRef } from "react";
import { Link } from "react-router";
import { address, type RunDetail } from "../api/client";
import { Loaded, Panel } from "../components/layout";
import { count, percent, whole } from "../lib/format";
import { useAddress, useChoice } from "../lib/hooks";
import { linesOf, useAround, useMatches, useTail } from "./logText";

const TAIL_BYTES = 2 ** 18;
const MOST_SHOWN_BYTES = 2 ** 22;

type Of = { run: RunDetail };

export function Log({ run }: Of) {
  const [params, change] = useAddress();
  const [wanted] = useDebouncedValue(params.get("find") ?? "", 150);
  const line = params.get("line");
  return (
    <Panel>
      <Group mb="xs" gap="sm" justify="space-between" wrap="nowrap">
        <TextInput
          size="xs"
          flex="0 1 320px"
          aria-label="Search the log"
          placeholder="Search the log"
          leftSection={<Search size={14} />}
          maxLength={200}
          defaultValue={wanted}
          onChange={(event) => change({ find: event.target.value, line: null })}
        />
        <Button
          component="a"
          href={address(["runs", run.id, "log.txt"])}
          download
          size="xs"
          flex="none"
          variant="default"
          leftSection={<Download size={14} />}
        >
          Download
        </Button>
      </Group>
      {line ? (
        <Around run={run} offset={Number(line) || 0} onBack={() => change({ line: null })} />
      ) : wanted ? (
        <Matches run={run} wanted={wanted} />
      ) : (
        <Tail run={run} />
      )}
    </Panel>
  );
}

const Screen = (props: ComponentProps<"pre">) => (
  <pre className="terminal log" role="group" aria-label="Log" tabIndex={0} {...props} />
);

/** It stays at the end as lines are added, unless it was scrolled away from there. */
function Following({ children }: ComponentProps<"pre">) {
  const screen = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useEffect(() => {
    if (follows.current) screen.current?.scrollTo({ top: screen.current.scrollHeight });
  }, [children]);
  return (
    <Screen
      ref={screen}
      onScroll={({ currentTarget: box }) =>
        (follows.current = box.scrollHeight - box.scrollTop - box.clientHeight < 40)
      }
    >
      {children}
    </Screen>
  );
}

function Tail({ run }: Of) {
  const [chosen, setLength] = useChoice("bytes", TAIL_BYTES);
  const length = Math.min(MOST_SHOWN_BYTES, Math.max(TAIL_BYTES, Math.round(chosen)));
  const log = useTail(run.id, length);
  const text = log.data?.text ?? "";
  const shown = useMemo(() => linesOf(text).join("\n"), [text]);
  return (
    <Loaded query={log}>
      {({ start }) => (
        <>
          {start > 0 &&
            (length < MOST_SHOWN_BYTES ? (
              <Button size="compact-xs" mb="xs" variant="default" onClick={() => setLength(4 * length)}>
                Show earlier lines
              </Button>
            ) : (
              <Text size="xs" c="dimmed" mb="xs">
                For earlier lines, search the log or download it.
              </Text>
            ))}
          <Following>{shown || "Nothing has been printed yet."}</Following>
        </>
      )}
    </Loaded>
  );
}

function Matches({ run, wanted }: Of & { wanted: string }) {
  const [params] = useAddress();
  const around = (offset: number) => ({ search: `${params}&line=${offset}` });
  return (
    <Loaded query={useMatches(run.id, wanted)}>
      {({ unfinished, done, end, size, ...found }) => {
        const matches = unfinished ? [...found.matches, unfinished] : found.matches;
        const total = found.count + Number(unfinished !== null);
        return (
          <>
            <Text size="xs" c="dimmed" mb="xs" role="status">
              {done ? count(total, "matching line") : `Searching, ${percent(end / size, 0)}`}
              {done && total > matches.length && `, of which the last ${whole(matches.length)} are shown`}
            </Text>
            <Following>
              {matches.map(({ attempt, offset, text }) => (
                <Link key={offset} to={around(offset)} preventScrollReset title="Show the lines around it">
                  {run.attempts > 1 && <span className="part">attempt {attempt}</span>}
                  <Highlight span inherit highlight={wanted}>
                    {text}
                  </Highlight>
                </Link>
              ))}
            </Following>
          </>
        );
      }}
    </Loaded>
  );
}

function centre(mark: HTMLElement | null) {
  mark?.parentElement?.scrollTo({ top: mark.offsetTop - mark.parentElement.clientHeight / 2 });
}

function Around({ run, offset, onBack }: Of & { offset: number; onBack: () => void }) {
  return (
    <>
      <Button size="compact-xs" mb="xs" variant="default" onClick={onBack}>
        Back to the matches
      </Button>
      <Loaded query={useAround(run.id, offset)}>
        {({ earlier, line, later }) => (
          <Screen>
            {earlier.join("\n")}
            <mark ref={centre}>{line}</mark>
            {["", ...later].join("\n")}
          </Screen>
        )}
      </Loaded>
    </>
  );
}
