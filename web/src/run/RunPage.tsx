import { Anchor, Button, Group, Stack, Tabs, Text } from "@mantine/core";
import { Copy } from "lucide-react";
import type { ComponentType } from "react";
import { Link, Navigate, useLocation, useNavigate, useParams } from "react-router";
import type { RunDetail } from "../api/client";
import { useDatasets, useRun } from "../api/queries";
import { Curves } from "../charts/Curves";
import { Figures, Loaded, Note, Page, Panel } from "../components/layout";
import { Ago, Labels, RunProgress, StateBadge, Unused } from "../components/run";
import { duration, metric, sum } from "../lib/format";
import { useNow } from "../lib/hooks";
import { headlines } from "../lib/runs";
import { useActions } from "../people/rights";
import { Results } from "../results/Results";
import { RunActions } from "../runs/actions";
import { comparison } from "../runs/Selection";
import { Details } from "./Details";
import { Failure } from "./Failure";
import { Files } from "./Files";
import { Hardware } from "./Hardware";
import { Images, Samples } from "./Images";
import { Log } from "./Log";
import { Media } from "./Media";
import { RepeatButton } from "./Repeat";

const TABS: Record<string, ComponentType<{ run: RunDetail }>> = {
  curves: ({ run }) => (
    <Stack>
      {run.kind === "data" && <Samples run={run} />}
      <Curves runs={[run]} earlier={run.earlier_metrics} />
      <Media run={run} />
    </Stack>
  ),
  results: Results,
  hardware: Hardware,
  log: Log,
  images: Images,
  checkpoints: Files,
  details: Details,
};
// Nothing else of a shell is recorded.
const SHELL_TABS: typeof TABS = { hardware: Hardware, details: Details };

export function RunPage() {
  const { id = "", tab = "curves" } = useParams();
  const { search } = useLocation();
  // A run can also be asked for by its name, but changes are announced by id.
  return (
    <Loaded query={useRun(id)}>
      {(run) =>
        run.id === id ? (
          <RunView key={id} run={run} tab={tab} />
        ) : (
          <Navigate replace to={`/runs/${run.id}/${tab}${search}`} />
        )
      }
    </Loaded>
  );
}

function RunView({ run, tab }: { run: RunDetail; tab: string }) {
  const navigate = useNavigate();
  const { search } = useLocation();
  const tabAddress = (name: string | null) => `/runs/${run.id}/${name}${search}`;
  const { may, isPending } = useActions("run", run.id);
  const hasResults = run.kind === "data" && (isPending || may("evaluate"));
  const tabs = Object.entries(run.shell ? SHELL_TABS : TABS).filter(([name]) =>
    name === "results" ? hasResults : name !== "images" || run.kind !== "data",
  );
  const [shown, Tab] = tabs.find(([name]) => name === tab) ?? (tabs[0] as (typeof tabs)[number]);
  return (
    <Page
      title={run.name}
      beside={<StateBadge of={run} />}
      about={<Origin run={run} />}
      actions={
        <>
          {may("clone") && (
            <Button component={Link} to={`/new?clone=${run.id}`} variant="default" leftSection={<Copy size={14} />}>
              Clone
            </Button>
          )}
          {may("rerun") && <RepeatButton run={run} how="rerun" />}
          {may("fork") && <RepeatButton run={run} how="fork" />}
          <RunActions runs={[run]} onDeleted={() => void navigate("/runs")} />
          {may("evaluate") && run.state === "finished" && shown !== "results" && (
            <Button component={Link} to={tabAddress("results")}>
              See the results
            </Button>
          )}
        </>
      }
    >
      {run.notes && shown !== "details" && (
        <Text className="prose" lineClamp={2}>
          {run.notes}
        </Text>
      )}
      {run.reason && (
        <Note tone={run.state}>
          {run.reason}
          {run.log_tail && shown === "curves" && <Failure tail={run.log_tail} reason={run.reason} />}
        </Note>
      )}
      <Unused of={run} />
      {run.warnings.length > 0 && shown !== "results" && <Note tone="paused">{run.warnings.join("\n")}</Note>}
      {run.idle_gpu && <Note tone="paused">This run holds a GPU that it is not using.</Note>}
      {run.state === "running" && run.diagnosis && run.diagnosis.bottleneck !== "compute" && shown !== "hardware" && (
        <Note tone="running">
          {run.diagnosis.evidence} {run.diagnosis.advice}
        </Note>
      )}
      {run.attempts > 0 && <Summary run={run} />}
      <Tabs value={shown} onChange={(next) => void navigate(tabAddress(next), { preventScrollReset: true })}>
        <Tabs.List mb="md" className="tabs">
          {tabs.map(([name]) => (
            <Tabs.Tab key={name} value={name} tt="capitalize" fw={500}>
              {name}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        <Tabs.Panel value={shown}>{!isPending && <Tab run={run} />}</Tabs.Panel>
      </Tabs>
    </Page>
  );
}

function Origin({ run }: { run: RunDetail }) {
  const datasets = useDatasets().data;
  return (
    <Group gap="4px 12px">
      <span>
        {run.id} · by {run.user} · <Ago time={run.created} />
      </span>
      {datasets?.some(({ id }) => id === run.dataset) && (
        <Anchor component={Link} to={`/datasets/${run.dataset}`}>
          Dataset
        </Anchor>
      )}
      {run.sweep && (
        <Anchor component={Link} to={`/sweeps/${run.sweep}`}>
          Sweep
        </Anchor>
      )}
      {run.parent && (
        <Anchor component={Link} to={`/runs/${run.parent}`}>
          Part of {run.parent}
        </Anchor>
      )}
      {run.children.length > 0 && (
        <Anchor component={Link} to={comparison([run.id, ...run.children])}>
          Compare its {run.children.length + 1} trainings
        </Anchor>
      )}
      <Labels of={run} />
    </Group>
  );
}

function Summary({ run }: { run: RunDetail }) {
  const now = useNow();
  const seconds = sum(run.history.map((attempt) => (attempt.ended ?? now) - attempt.began));
  const names = [...new Set([...headlines([run], 4), "speed/samples_per_s"])].filter((name) => name in run.summary);
  return (
    <Panel>
      <Stack>
        <Figures
          of={[
            ...names.map((name) => [name, metric(name, run.summary[name])] as const),
            ["time", duration(Math.round(seconds))],
          ]}
        />
        {run.state !== "finished" && <RunProgress run={run} />}
      </Stack>
    </Panel>
  );
}
