import { Select } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { answer, api, type State } from "../api/client";
import { Loaded, Panel, Row, Rows } from "../components/layout";
import { metric, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";

export function Groups({
  by,
  filter,
  state,
  metrics,
}: {
  by: string;
  filter: string;
  state: State[];
  metrics: string[];
}) {
  const [params, change] = useAddress();
  const name = params.get("metric") ?? metrics.find((each) => each.startsWith("val/")) ?? metrics[0] ?? "";
  const query = { by, filter, state, metric: name };
  const groups = useQuery({
    queryKey: ["groups", query],
    queryFn: () => answer(api.GET("/api/search/groups", { params: { query } })),
    meta: { follows: ["runs"], pace: 2000 },
    placeholderData: keepPreviousData,
  });
  const narrowed = (term: string) => {
    const next = new URLSearchParams(params);
    next.set("filter", `${filter} ${term}`.trim());
    ["group", "page", "metric"].forEach((key) => next.delete(key));
    return { search: next.toString() };
  };
  const choice = (
    <Select
      size="xs"
      aria-label="Metric"
      searchable
      allowDeselect={false}
      data={metrics}
      value={name}
      onChange={(next) => change({ metric: next })}
    />
  );
  return (
    <Panel flush title={`By ${by}`} about="The last value of one metric over each group's runs" actions={choice}>
      <Loaded query={groups}>
        {(rows) => (
          <Rows label="Groups" head={[by, "runs", "least", "mean", "most"]}>
            {rows.map((row) => (
              <Row
                key={row.term}
                cells={[
                  <div className="clip">
                    <Link className="name" to={narrowed(row.term)}>
                      {row.value ?? "not set"}
                    </Link>
                  </div>,
                  whole(row.runs),
                  ...[row.least, row.mean, row.most].map((value) => metric(name, value)),
                ]}
              />
            ))}
          </Rows>
        )}
      </Loaded>
    </Panel>
  );
}
