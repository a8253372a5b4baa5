import { Button, Group, MultiSelect, Pagination, Popover, Select, Text, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Columns3, ListFilter, Search } from "lucide-react";
import { useEffect, useState } from "react";
import type { State } from "../api/client";
import { useRuns } from "../api/queries";
import { Empty, Loaded, Page, Panel } from "../components/layout";
import { NewRunButton } from "../components/NewRunButton";
import { count, whole } from "../lib/format";
import { useAddress, useKept } from "../lib/hooks";
import { headlines, metricNames, specKeys } from "../lib/runs";
import { Groups } from "./Groups";
import { RunTable } from "./RunTable";
import { Selection } from "./Selection";

const PAGE = 50;
const STATES: State[] = ["running", "queued", "paused", "finished", "failed", "cancelled"];
const FIELDS = ["dataset", "user", "state", "kind", "sweep", "name"];
// These tell runs apart without saying anything about them.
const DULL = /^(seed|python|command|best\..*|data\..*|resources\..*)$/;

export function RunsPage() {
  const [params, change] = useAddress();
  const [selected, setSelected] = useKept<string[]>("ticked runs", []);
  const [filter] = useDebouncedValue(params.get("filter") ?? "", 150);
  const state = STATES.filter((each) => params.get("state") === each);
  const sort = params.get("sort") ?? "-created";
  const group = params.get("group");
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
        <Select
          w={140}
          aria-label="State"
          placeholder="Any state"
          data={STATES}
          value={state[0] ?? null}
          onChange={(next) => change({ state: next, page: null })}
          clearable
          clearButtonProps={{ "aria-label": "Any state" }}
        />
        <Select
          w={170}
          aria-label="Group by"
          placeholder="Group by"
          searchable
          data={[...new Set([...FIELDS, ...keys.all, ...(group ? [group] : [])])]}
          value={group}
          onChange={(next) => change({ group: next })}
          clearable
          clearButtonProps={{ "aria-label": "Do not group" }}
        />
        <Popover position="bottom-end" width={340} shadow="md" trapFocus>
          <Popover.Target>
            <Button variant="default" leftSection={<Columns3 size={15} />}>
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
        <Selection ids={selected} shown={group || found.error ? [] : runs} change={setSelected} />
      )}
      {group ? (
        <Groups by={group} filter={filter} state={state} metrics={metricNames(runs)} />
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
                Words are looked for in names, ids, users, tags and notes. Tests such as epochs&gt;5 take settings and
                metrics.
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
