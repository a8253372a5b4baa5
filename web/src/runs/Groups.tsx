/** Runs grouped by their settings: the table that `stoker table` prints, and each group's curves. */
import { Group, MultiSelect, SegmentedControl, Select, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { answer, api, type Run, type Schemas, type State } from "../api/client";
import { useRuns } from "../api/queries";
import { Curves } from "../charts/Curves";
import { GroupLegend, Legend } from "../charts/Legend";
import type { RunGroup } from "../charts/lines";
import { Loaded, Panel, Row, Rows } from "../components/layout";
import { SaveMenu } from "../components/SaveMenu";
import { count } from "../lib/format";
import { useAddress, useChoice } from "../lib/hooks";
import { comparison, MOST_COMPARED } from "./Selection";

/** Which runs: those of these sweeps, those with these ids, or those that match. */
export interface Chosen {
  of?: string[];
  id?: string[];
  filter?: string;
  state?: State[];
}

const MOST_ROWS = 200;
const [MOST_DRAWN_GROUPS, MOST_DRAWN_RUNS] = [30, 300];
const FIELDS = ["project", "tags", "dataset", "name", "user", "sweep", "state", "kind"];
const FORMATS = [
  { label: "Markdown", suffix: "md", format: "md" },
  { label: "CSV", suffix: "csv", format: "csv" },
  { label: "LaTeX", suffix: "tex", format: "latex" },
] as const;

function useTable(chosen: Chosen) {
  const [params] = useAddress();
  const value = params.get("value") ?? "last";
  const asked = { ...chosen, by: params.getAll("group"), metric: params.getAll("figure"), value };
  const query = useQuery({
    queryKey: ["table", asked],
    queryFn: () => answer(api.GET("/api/table", { params: { query: { ...asked, limit: MOST_ROWS } } })),
    meta: { follows: ["runs"], pace: 4000 },
    placeholderData: keepPreviousData,
  });
  return { asked, query };
}

export function GroupTable(chosen: Chosen) {
  const [, change] = useAddress();
  const { asked, query } = useTable(chosen);
  const { keys = [], other_keys = [], metrics = [], all_metrics = [] } = query.data ?? {};
  const values = new Map([
    [asked.value, asked.value],
    ["last", "Last values"],
    ["best", "At the best step"],
    ...metrics.flatMap((name) => [
      [`min:${name}`, `At the lowest ${name}`] as const,
      [`max:${name}`, `At the highest ${name}`] as const,
    ]),
  ]);
  const kinds = FORMATS.map(({ format, ...kind }) => ({
    ...kind,
    make: async () => {
      const { text } = await answer(api.GET("/api/table", { params: { query: { ...asked, format } } }));
      return new Blob([text ?? ""]);
    },
  }));
  const link = ({ terms, counted }: Schemas["TableGroup"]) => {
    if (!terms || chosen.of || chosen.id)
      return counted.length > 0 && counted.length <= MOST_COMPARED && comparison(counted);
    const filter = `${chosen.filter ?? ""} ${terms}`.trim();
    return `/runs?${new URLSearchParams({ filter, ...(chosen.state?.[0] && { state: chosen.state[0] }) })}`;
  };
  const field = { size: "xs", flex: "1 1 200px", searchable: true, limit: 100 };
  return (
    <Panel flush title="Mean and spread" actions={<SaveMenu name="table" kinds={kinds} />}>
      <Group gap="xs" px="md" pb="xs" align="flex-start">
        <MultiSelect
          {...field}
          label="Group by"
          placeholder={asked.by.length ? undefined : "Every setting that differs"}
          data={[...new Set([...asked.by, ...keys, ...other_keys, ...FIELDS])]}
          value={asked.by}
          onChange={(group) => change({ group })}
        />
        <MultiSelect
          {...field}
          label="Metrics"
          placeholder={asked.metric.length ? undefined : "The main ones"}
          data={[...new Set([...asked.metric, ...all_metrics])]}
          value={asked.metric}
          onChange={(figure) => change({ figure })}
        />
        <Select
          {...field}
          searchable={false}
          label="Of each run"
          allowDeselect={false}
          data={[...values].map(([value, label]) => ({ value, label }))}
          value={asked.value}
          onChange={(value) => change({ value })}
        />
      </Group>
      <Loaded query={query}>
        {({ head, groups, notes }) => (
          <>
            <Rows label="Groups" head={head} height={520}>
              {groups.map((group, place) => {
                const to = link(group);
                const cells = group.cells.map((cell, column) => (
                  <div className="wraps">
                    {to && !column ? (
                      <Link className="name" to={to}>
                        {cell}
                      </Link>
                    ) : (
                      cell
                    )}
                  </div>
                ));
                return <Row key={place} cells={cells} />;
              })}
            </Rows>
            <Text size="xs" c="dimmed" px="md" py="xs" style={{ overflowWrap: "anywhere" }}>
              {groups.length ? notes.join(" ") : "No run matches."}
            </Text>
          </>
        )}
      </Loaded>
    </Panel>
  );
}

/** A mean with a band for each row of the table. */
export function GroupCurves(chosen: Chosen) {
  const rows = useTable(chosen).query.data?.groups.filter(({ row }) => row.runs > 0);
  const groups: RunGroup[] = [];
  for (const { label, counted: ids } of rows ?? []) {
    const room = MOST_DRAWN_RUNS - groups.flatMap((group) => group.ids).length;
    if (ids.length && ids.length <= room && groups.length < MOST_DRAWN_GROUPS)
      groups.push({ label, ids, place: groups.length });
  }
  if (!rows) return null;
  return (
    <Stack>
      {groups.length > 0 && <GroupLegend groups={groups} />}
      {(groups.length < rows.length || !rows.length) && (
        <Text size="xs" c="dimmed">
          {rows.length
            ? `Charts take up to ${MOST_DRAWN_GROUPS} groups and ${MOST_DRAWN_RUNS} runs, so ${groups.length} of ${count(rows.length, "group")} are drawn.`
            : "A mean is of runs that have finished, and none has."}
        </Text>
      )}
      {groups.length > 0 && <Bands groups={groups} />}
    </Stack>
  );
}

function Bands({ groups }: { groups: RunGroup[] }) {
  // One run of each group tells which metrics and axes there are.
  const runs = useRuns({ id: groups.flatMap(({ ids }) => ids.slice(0, 1)) }).data?.runs;
  return runs && <Curves runs={runs} groups={groups} />;
}

interface Props extends Chosen {
  runs: Run[];
  usual?: "runs" | "groups";
  onRemove?: (run: Run) => void;
}

/** The curves of `runs`, or of the table's groups, as the user likes. */
export function Overlay({ runs, usual = "runs", onRemove, ...chosen }: Props) {
  const [drawn, draw] = useChoice("draw", usual);
  return (
    <>
      <SegmentedControl
        size="xs"
        aria-label="Draw"
        style={{ alignSelf: "flex-start" }}
        data={[
          { value: "runs", label: "Each run" },
          { value: "groups", label: "Mean ± std of each group" },
        ]}
        value={drawn}
        onChange={draw}
      />
      {drawn === "groups" ? (
        <GroupCurves {...chosen} />
      ) : (
        <>
          <Legend runs={runs} onRemove={onRemove} />
          <Curves runs={runs} />
        </>
      )}
    </>
  );
}
