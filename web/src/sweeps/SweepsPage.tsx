import { Group } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Shuffle } from "lucide-react";
import { Link } from "react-router";
import { answer, api } from "../api/client";
import { Empty, Loaded, Page, Panel, Row, Rows } from "../components/layout";
import { NewRunButton } from "../components/NewRunButton";
import { Ago, Labels, StateBadge } from "../components/run";
import { DASH, metric } from "../lib/format";

export function SweepsPage() {
  const sweeps = useQuery({
    queryKey: ["sweeps"],
    queryFn: () => answer(api.GET("/api/sweeps")),
    meta: { follows: ["sweeps"], pace: 2000 },
  });
  return (
    <Page title="Sweeps">
      <Loaded query={sweeps}>
        {(all) =>
          all.length ? (
            <Panel flush>
              <Rows label="Sweeps" head={["name", "state", "runs done", "judged by", "best", "user", "created"]}>
                {all.map((sweep) => (
                  <Row
                    key={sweep.id}
                    cells={[
                      <Group gap={6} wrap="nowrap">
                        <div className="clip">
                          <Link className="name" to={`/sweeps/${sweep.id}`}>
                            {sweep.name}
                          </Link>
                        </div>
                        <Labels of={sweep} most={3} />
                      </Group>,
                      <StateBadge of={sweep} />,
                      `${sweep.done} of ${sweep.total}`,
                      sweep.metric ?? DASH,
                      [sweep.best_score, ...(sweep.best_std == null ? [] : [sweep.best_std])]
                        .map((value) => metric(sweep.metric ?? "", value))
                        .join(" ± "),
                      sweep.user,
                      <Ago time={sweep.created} />,
                    ]}
                  />
                ))}
              </Rows>
            </Panel>
          ) : (
            <Empty icon={Shuffle} title="No sweeps yet" action={<NewRunButton>New run</NewRunButton>}>
              Type several values into a field of a new run, such as 0.1, 0.01 for the learning rate, and each gets a
              run.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
