import { Button, Switch } from "@mantine/core";
import { ChartLine } from "lucide-react";
import { Link } from "react-router";
import type { Run } from "../api/client";
import { useRuns } from "../api/queries";
import { Empty, Loaded, Page, Panel, Row, Rows } from "../components/layout";
import { RunLink } from "../components/run";
import { Swatch } from "../charts/Legend";
import { count, metric } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { headlines, setting, settings, specKeys } from "../lib/runs";
import { CodeDifferences } from "./CodeDifferences";
import { GroupTable, Overlay } from "./Groups";
import { MOST_COMPARED } from "./Selection";

const MOST_METRICS = 30;

export function ComparePage() {
  const [params] = useAddress();
  const ids = params.getAll("run");
  const choose = (
    <Button component={Link} to="/runs" variant="default">
      Choose runs
    </Button>
  );
  return (
    <Page title={`Compare ${count(ids.length, "run")}`} actions={choose}>
      {ids.length ? (
        <Comparison ids={ids} />
      ) : (
        <Empty icon={ChartLine} title="Nothing is chosen">
          Tick some runs in the list to lay their curves over each other.
        </Empty>
      )}
    </Page>
  );
}

function Comparison({ ids }: { ids: string[] }) {
  const [, change] = useAddress();
  return (
    <Loaded query={useRuns({ id: ids, limit: MOST_COMPARED })}>
      {(found) => {
        const runs = ids.flatMap((id) => found.runs.filter((run) => run.id === id));
        if (!runs.length) return <Empty icon={ChartLine} title="These runs have been deleted" />;
        return (
          <>
            <Overlay runs={runs} id={ids} onRemove={(run) => change({ run: ids.filter((id) => id !== run.id) })} />
            <GroupTable id={ids} />
            <Differences runs={runs} />
            <CodeDifferences runs={runs} />
          </>
        );
      }}
    </Loaded>
  );
}

function Differences({ runs }: { runs: Run[] }) {
  const [params, change] = useAddress();
  const { all, differing } = specKeys(runs);
  const specs = runs.map((run) => settings(run.spec));
  const head = runs.map((run, place) => (
    <div className="clip">
      <Swatch place={place} /> <RunLink run={run} />
    </div>
  ));
  return (
    <Panel
      flush
      title="What differs"
      about={`${differing.length} of ${count(all.length, "setting")}, and the last value of each metric`}
      actions={
        <Switch
          size="xs"
          label="Show all settings"
          checked={params.has("all")}
          onChange={({ target }) => change({ all: Number(target.checked) })}
        />
      }
    >
      <Rows label="What differs" head={["setting", ...head]}>
        {(params.has("all") ? all : differing).map((key) => (
          <Row
            key={key}
            cells={[
              differing.includes(key) ? <b>{key}</b> : key,
              ...specs.map((spec) => <div className="wraps">{setting(spec.get(key))}</div>),
            ]}
          />
        ))}
        {headlines(runs, MOST_METRICS).map((name) => (
          <Row key={name} cells={[name, ...runs.map((run) => metric(name, run.summary[name]))]} />
        ))}
      </Rows>
    </Panel>
  );
}
