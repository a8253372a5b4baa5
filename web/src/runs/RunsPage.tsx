import {
  Button,
  Group,
  MultiSelect,
  Pagination,
  Popover,
  SegmentedControl,
  Select,
  Text,
  TextInput,
} from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Columns3, ListFilter, Search } from "lucide-react";
import { useEffect, useState } from "react";
import type { State } from "../api/client";
import { useProjects, useRuns } from "../api/queries";
import { Empty, Loaded, Page, Panel } from "../components/layout";
import { NewRunButton } from "../components/NewRunButton";
import { count, whole } from "../lib/format";
import { useAddress, useKept } from "../lib/hooks";
import { headlines, metricNames, specKeys, termFor } from "../lib/runs";
import { GroupCurves, GroupTable } from "./Groups";
import { RunTable } from "./RunTable";
import { Selection } from "./Selection";

const PAGE = 50;
const STATES: State[] = ["running", "queued", "paused", "finished", "failed", "cancelled"];
// These tell runs apart without saying anything about them.
const DULL = /^(seed|python|command|best\..*|data\..*|resources\..*)$/;

export function RunsPage() {
  const [params, change] = useAddress();
  const [selected, setSelected] = useKept<string[]>("ticked runs", []);
  const [typed] = useDebouncedValue(params.get("filter") ?? "", 150);
  const projects = useProjects();
  const project = params.get("project");
  const filter = `${project ? termFor("project", project) : ""} ${typed}`.trim();
  const state = STATES.filter((each) => params.get("state") === each);
  const sort = params.get("sort") ?? "-created";
  const isGrouped = params.has("table") || params.has("group");
  const page = Math.max(1, Math.floor(Number(params.get("page"))) || 1);
  const found = useRuns({ filter, state, sort, offset: (page - 1) * PAGE, limit: PAGE });
  const runs = found.data?.runs ?? [];
  // The last page may have been emptied, by deleting its runs or by their ending.
  const lastPage = found.data && !found.isPlaceholderData ? Math.max(1, Math.ceil(found.data.total / PAGE)) : page;
  useEffect(() => {
    if (page > lastPage) change({ page: lastPage });
  });
  const keys = specKeys(runs);
  const usual = [...headlines(runs, 4), ...keys.telling.filter((key) => !DULL.test(key)).slice(0, 3)];
  const columns = params.has("column") ? params.getAll("column") : usual;

  return (
    <Page
      title="Runs"
      beside={
        found.data && (
          <Text c="dimmed" role="status">
            {count(found.data.total, "run")}
          </Text>
        )
      }
    >
      <Group gap="xs">
        <FilterBox value={params.get("filter") ?? ""} onChange={(text) => change({ filter: text, page: null })} />
        {(projects.length > 0 || project) && (
          <Select
            w={170}
            aria-label="Project"
            placeholder="Any project"
            searchable
            data={[...new Set([...projects, ...(project ? [project] : [])])]}
            value={project}
            onChange={(next) => change({ project: next, page: null })}
            clearable
          />
        )}
        <Select
          w={140}
          aria-label="State"
          placeholder="Any state"
          data={STATES}
          value={state[0] ?? null}
          onChange={(next) => change({ state: next, page: null })}
          clearable
        />
        <SegmentedControl
          aria-label="View"
          data={["Runs", "Table"]}
          value={isGrouped ? "Table" : "Runs"}
          onChange={(view) => change({ table: Number(view === "Table"), group: null })}
        />
        <Popover position="bottom-end" width={340} shadow="md" trapFocus>
          <Popover.Target>
            <Button variant="default" display={isGrouped ? "none" : undefined} leftSection={<Columns3 size={15} />}>
              Columns
            </Button>
          </Popover.Target>
          <Popover.Dropdown>
            <MultiSelect
              label="Metrics and settings"
              searchable
              limit={100}
              comboboxProps={{ withinPortal: false }}
              data={[...new Set([...columns, ...metricNames(runs), ...keys.all])]}
              value={columns}
              onChange={(column) => change({ column })}
            />
          </Popover.Dropdown>
        </Popover>
      </Group>
      {selected.length > 0 && (
        <Selection ids={selected} shown={isGrouped || found.error ? [] : runs} change={setSelected} />
      )}
      {isGrouped ? (
        <>
          <GroupTable filter={filter} state={state} />
          <GroupCurves filter={filter} state={state} />
        </>
      ) : (
        <Loaded query={found} height={400}>
          {({ total }) =>
            total ? (
              <>
                <Panel flush>
                  <RunTable
                    {...{ runs, columns }}
                    sorting={{ by: sort, change: (next) => change({ sort: next, page: null }) }}
                    selection={{ ids: selected, change: setSelected }}
                  />
                </Panel>
                {total > PAGE && (
                  <Group justify="space-between">
                    <Text c="dimmed">
                      {whole((page - 1) * PAGE + 1)} to {whole(Math.min(total, page * PAGE))} of {whole(total)}
                    </Text>
                    <Pagination
                      total={Math.ceil(total / PAGE)}
                      value={page}
                      onChange={(next) => change({ page: next })}
                    />
                  </Group>
                )}
              </>
            ) : filter || state.length ? (
              <Empty icon={Search} title="No run matches">
                Words are looked for in names, ids, users, projects, tags and notes. Tests such as epochs&gt;5 take
                settings and metrics.
              </Empty>
            ) : (
              <Empty icon={ListFilter} title="No runs yet" action={<NewRunButton>Start one</NewRunButton>} />
            )
          }
        </Loaded>
      )}
    </Page>
  );
}

/** Holds its own text while it is typed in, since the address follows a moment later. */
function FilterBox({ value, onChange }: { value: string; onChange: (text: string) => void }) {
  const [typed, setTyped] = useState<string | null>(null);
  return (
    <TextInput
      flex="1 1 280px"
      aria-label="Filter"
      placeholder="Filter: resnet  optimizer.lr<0.1  val/loss<0.5  tag=paper"
      leftSection={<Search size={15} />}
      value={typed ?? value}
      onBlur={() => setTyped(null)}
      onChange={({ target }) => {
        setTyped(target.value);
        onChange(target.value);
      }}
    />
  );
}
