import { Button, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import type { RunDetail } from "../api/client";
import { Loaded, Panel, Row, Rows, Tiles } from "../components/layout";
import { askDraft } from "../form/draft";
import { bytes, count, DASH, duration, energy, moment, number, whole } from "../lib/format";
import { useNow } from "../lib/hooks";
import { save } from "../lib/save";
import { Notes } from "./Notes";
import { Provenance } from "./Provenance";

type Of = { run: RunDetail };

export function Details({ run }: Of) {
  return (
    <Stack>
      {run.history.length > 0 && <Attempts run={run} />}
      <Tiles fit width={420} style={{ alignItems: "start" }}>
        <Stack miw={0}>
          <Notes key={run.id} run={run} />
          <Provenance run={run} />
          {run.notices.length > 0 && (
            <Panel title="Notices">
              <Stack gap="xs">
                {run.notices.map(({ message, time }, place) => (
                  <Text key={place} title={moment(time)}>
                    {message}
                  </Text>
                ))}
              </Stack>
            </Panel>
          )}
        </Stack>
        <Spec run={run} />
      </Tiles>
    </Stack>
  );
}

function Attempts({ run }: Of) {
  const now = useNow();
  const end = run.history.at(-1)?.ended ?? now;
  const share = (seconds: number) => `${(100 * seconds) / (end - run.created)}%`;
  const drawn = run.energy_joules === null ? "" : ` and ${energy(run.energy_joules)}`;
  const used = run.gpu_hours >= 0.001 ? ` It has used ${number(run.gpu_hours, 3)} GPU hours${drawn}.` : "";
  return (
    <Panel flush title="Attempts" about={`Submitted ${moment(run.created)}. Between the bars it waited.${used}`}>
      <Rows label="Attempts" head={["#", "timeline", "time", "steps", "on", "resumed", "outcome"]} height={420}>
        {run.history.map((each) => {
          const seconds = (each.ended ?? now) - each.began;
          const tone = each.number === run.attempts && run.state !== "queued" ? run.state : "cancelled";
          return (
            <Row
              key={each.number}
              cells={[
                each.number,
                <div className="timeline" title={moment(each.began)}>
                  <div
                    style={{
                      left: share(each.began - run.created),
                      width: share(seconds),
                      background: `var(--${tone})`,
                    }}
                  />
                </div>,
                duration(seconds),
                `${whole(each.first_step)} to ${whole(each.last_step)}`,
                [each.machine, each.device].filter(Boolean).join(", "),
                each.exact === null ? DASH : each.exact ? "exactly" : `not exactly: ${each.inexact_because}`,
                each.outcome ?? (each.ended ? DASH : "running"),
              ]}
            />
          );
        })}
      </Rows>
    </Panel>
  );
}

function Spec({ run }: Of) {
  const draft = useQuery({ queryKey: ["yaml", run.spec], queryFn: () => askDraft({ spec: run.spec }) });
  const code =
    run.code && ` Its code is ${count(run.code.files, "file")} (${bytes(run.code.bytes)}) from ${run.code.root}.`;
  const download = (
    <Button
      size="compact-xs"
      variant="default"
      leftSection={<Download size={12} />}
      onClick={() => save(new Blob([draft.data?.yaml ?? ""]), `${run.name}-${run.id}.yaml`)}
    >
      Download
    </Button>
  );
  return (
    <Panel title="Spec" about={<>With every automatic choice that has been made.{code}</>} actions={download}>
      <Loaded query={draft}>{({ yaml }) => <pre className="terminal">{yaml}</pre>}</Loaded>
    </Panel>
  );
}
