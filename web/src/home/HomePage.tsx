import { Anchor, Button, Code, Group, Stack, Text, Title } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Sparkles } from "lucide-react";
import { Fragment } from "react";
import { Link, useNavigate } from "react-router";
import { answer, api, type Run, type Schemas } from "../api/client";
import { useOverview, useRuns } from "../api/queries";
import { MetricChart } from "../charts/MetricChart";
import { Figures, Loaded, Note, Page, Panel, Row, Rows, Tiles } from "../components/layout";
import { Ago, Owner, RunByOwner, RunLink, RunProgress, StateBadge } from "../components/run";
import { AddDataset } from "../datasets/AddDataset";
import { datasetPage } from "../datasets/names";
import { count, metric } from "../lib/format";
import { useRights } from "../people/rights";
import { headlines } from "../lib/runs";
import { GpuPanel, MachinePanel } from "../machines/panels";
import { RunTable } from "../runs/RunTable";

const SHOWN = 8;

export function HomePage() {
  const overview = useOverview();
  const done = useRuns({ state: ["finished", "failed", "cancelled", "paused"], limit: SHOWN });
  return (
    <Loaded query={overview}>
      {(now) => (
        <Loaded query={done}>
          {({ runs, total }) => {
            const isEmpty = total + now.running.length + now.queued === 0;
            return (
              <Page
                title={isEmpty ? "Welcome to Stoker" : "Home"}
                about={
                  isEmpty
                    ? "Bring a folder of images or a table of texts, and leave with a trained model."
                    : `${now.running.length} running · ${now.queued} waiting`
                }
              >
                {now.hold && <Note tone="failed">{now.hold}</Note>}
                {isEmpty && <Welcome />}
                {now.running.length > 0 && (
                  <Tiles fit>
                    {now.running.map((run) => (
                      <Running key={run.id} run={run} />
                    ))}
                  </Tiles>
                )}
                {now.queued > 0 && <Queue overview={now} />}
                <Tiles fit width={270}>
                  {now.machines.map((machine) => (
                    <Fragment key={machine.name}>
                      {machine.gpus.map((gpu) => (
                        <GpuPanel key={gpu.uuid} gpu={gpu} running={now.running} />
                      ))}
                      <MachinePanel machine={machine} />
                    </Fragment>
                  ))}
                </Tiles>
                {total > 0 && (
                  <Panel
                    flush
                    title="Done lately"
                    actions={
                      <Anchor component={Link} to="/runs">
                        All runs
                      </Anchor>
                    }
                  >
                    <RunTable runs={runs} columns={headlines(runs, 4)} />
                  </Panel>
                )}
              </Page>
            );
          }}
        </Loaded>
      )}
    </Loaded>
  );
}

function Running({ run }: { run: Run }) {
  const names = headlines([run], 3);
  return (
    <Panel>
      <Stack gap="sm" h="100%" justify="space-between">
        <Group justify="space-between" wrap="nowrap">
          <RunByOwner run={run} />
          <StateBadge of={run} />
        </Group>
        <Figures of={names.map((name) => [name, metric(name, run.summary[name])])} />
        {names[0] && <MetricChart isBare runs={[run]} name={names[0]} axis="step" />}
        {(run.reason || run.idle_gpu) && (
          <Text size="xs" c="var(--paused)">
            {run.reason ?? "Its GPU is idle."}
          </Text>
        )}
        <RunProgress run={run} />
      </Stack>
    </Panel>
  );
}

function Queue({ overview: { queue, queued } }: { overview: Schemas["Overview"] }) {
  return (
    <Panel
      flush
      title="Waiting"
      actions={
        queued > SHOWN && (
          <Anchor component={Link} to="/runs?state=queued&sort=created">
            All {count(queued, "run")}
          </Anchor>
        )
      }
    >
      <Rows label="Waiting" head={["name", "place", "user", "why", "priority", "created"]}>
        {queue.slice(0, SHOWN).map((run) => (
          <Row
            key={run.id}
            cells={[
              <div className="clip">
                <RunLink run={run} />
              </div>,
              <StateBadge of={run} />,
              <Owner of={run} />,
              <Text miw={240} style={{ whiteSpace: "normal" }}>
                {run.reason}
              </Text>,
              run.priority,
              <Ago time={run.created} />,
            ]}
          />
        ))}
      </Rows>
    </Panel>
  );
}

function Welcome() {
  const { trains, runsCode } = useRights();
  const navigate = useNavigate();
  const demo = useMutation({
    mutationFn: () => answer(api.POST("/api/demo")),
    onSuccess: (run) => navigate(`/runs/${run.id}`),
  });
  if (!trains) return <Note tone="cancelled">Nobody has started a run yet.</Note>;
  return (
    <>
      <AddDataset onAdded={(dataset) => void navigate(datasetPage(dataset))} />
      <Tiles fit>
        <Stack className="panel" gap="xs" align="flex-start">
          <Title order={2}>No images at hand?</Title>
          <Text c="dimmed">Watch a network learn to read digits. It needs no download.</Text>
          <Button leftSection={<Sparkles size={15} />} loading={demo.isPending} onClick={() => demo.mutate()}>
            Run the demo
          </Button>
        </Stack>
        {runsCode && (
          <Stack className="panel" gap="xs">
            <Title order={2}>Have your own code?</Title>
            <Text c="dimmed">Queue it from its folder, and its log and hardware appear here.</Text>
            <Code block bg="var(--sunken)">
              stoker run -- python train.py
            </Code>
          </Stack>
        )}
      </Tiles>
    </>
  );
}
