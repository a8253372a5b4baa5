/** The texts, tables and histograms that a run logged. Only those that are shown are fetched. */
import { Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, type RunDetail, type Schemas } from "../api/client";
import { Loaded, Row, Rows } from "../components/layout";
import { count, DASH, number, whole } from "../lib/format";
import { Histogram } from "./Histogram";
import { Sequences } from "./Sequences";

type Entry = Schemas["MediaEntry"];

const WIDTHS = { histogram: 300, text: 340, table: 1000 };

export function Media({ run }: { run: RunDetail }) {
  const { data = [] } = useQuery({
    queryKey: ["media", run.id],
    queryFn: () => answer(api.GET("/api/runs/{run}/media", { params: { path: { run: run.id } } })),
    meta: { follows: [`run ${run.id}`], pace: 1000 },
  });
  return [...Map.groupBy(data, ({ kind }) => kind)].map(([kind, entries]) => (
    <Sequences key={kind} of={entries} width={WIDTHS[kind]} draw={(entry) => <Logged run={run.id} entry={entry} />} />
  ));
}

function Logged({ run, entry }: { run: string; entry: Entry }) {
  const logged = useQuery({
    queryKey: ["logged", run, entry],
    queryFn: async () => {
      const params = { path: { run }, query: { entry: entry.id } };
      if (entry.kind === "text") return answer(api.GET("/api/runs/{run}/texts", { params }));
      if (entry.kind === "table") return answer(api.GET("/api/runs/{run}/tables", { params }));
      return answer(api.GET("/api/runs/{run}/histograms", { params }));
    },
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={logged}>
      {([one]) =>
        one && ("text" in one ? <Prose {...one} /> : "rows" in one ? <Table {...one} /> : <Histogram {...one} />)
      }
    </Loaded>
  );
}

const Prose = ({ text }: { text: string }) => (
  <Text dir="auto" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
    {text}
  </Text>
);

function Table({ name, columns, rows, total }: Schemas["LoggedTable"]) {
  const cell = (value: (typeof rows)[number][number]) => {
    if (typeof value === "string") return <div className="prose-cell">{value}</div>;
    return typeof value === "number" && !Number.isInteger(value) ? number(value) : String(value ?? DASH);
  };
  return (
    <>
      <Rows label={name} head={columns} height={400}>
        {rows.map((row, place) => (
          <Row key={place} cells={row.map(cell)} />
        ))}
      </Rows>
      {total > rows.length && (
        <Text size="xs" c="dimmed" mt={4}>
          The first {whole(rows.length)} of {count(total, "row")}.
        </Text>
      )}
    </>
  );
}
