import { Anchor, Group, Radio, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import { address, answer, api, type RunDetail } from "../api/client";
import { Loaded, Panel, Row, Rows, Tiles } from "../components/layout";
import { bytes, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { useActions } from "../people/rights";

const MOST_FILES = 1000;

export function Files({ run }: { run: RunDetail }) {
  const [params, change] = useAddress();
  // Of two at one step, the server gives the later.
  const checkpoints = [...new Map(run.checkpoints.map((each) => [each.step, each])).values()];
  const chosen =
    checkpoints.find(({ step }) => String(step) === params.get("step")) ??
    checkpoints.find(({ best }) => best) ??
    checkpoints.at(-1);
  const query: Record<string, string> = chosen ? { checkpoint: String(chosen.step) } : {};
  const files = useQuery({
    queryKey: ["files", run.id, query],
    queryFn: () => answer(api.GET("/api/runs/{run}/files", { params: { path: { run: run.id }, query } })),
    meta: { follows: [`run ${run.id}`], pace: 5000 },
    placeholderData: keepPreviousData,
  });
  const { may } = useActions("run", run.id);
  const trainOn = (step: number) => `/new?${new URLSearchParams({ clone: run.id, from: String(step) })}`;
  return (
    <Tiles fit width={420} style={{ alignItems: "start" }}>
      <Panel flush title="Checkpoints">
        {checkpoints.length ? (
          <Rows label="Checkpoints" head={["step", may("clone") && "use"]}>
            {checkpoints.map(({ step, best }) => (
              <Row
                key={step}
                cells={[
                  <Group gap="xs">
                    <Radio
                      size="xs"
                      name="checkpoint"
                      label={whole(step)}
                      checked={step === chosen?.step}
                      onChange={() => change({ step: String(step) })}
                    />
                    {best && <span className="tag">best</span>}
                  </Group>,
                  may("clone") && (
                    <Anchor component={Link} to={trainOn(step)}>
                      Start a new run from here
                    </Anchor>
                  ),
                ]}
              />
            ))}
          </Rows>
        ) : (
          <Text c="dimmed" p="md" pt={4}>
            None has been saved.
          </Text>
        )}
      </Panel>
      <Panel flush title="Files" about={`In ${run.folder}`}>
        <Loaded query={files} height={80}>
          {(all) =>
            all.length ? (
              <Rows label="Files" head={["file", "size"]} height={520}>
                {all.slice(0, MOST_FILES).map((file) => (
                  <Row
                    key={file.path}
                    cells={[
                      <Anchor
                        href={address(["runs", run.id, "files", ...file.path.split("/")], query)}
                        download
                        className="caption"
                      >
                        {file.path}
                      </Anchor>,
                      bytes(file.bytes),
                    ]}
                  />
                ))}
                {all.length > MOST_FILES && (
                  <Row cells={[`${whole(all.length - MOST_FILES)} more, which stoker get fetches`]} />
                )}
              </Rows>
            ) : (
              <Text c="dimmed" p="md" pt={4}>
                The run has written none.
              </Text>
            )
          }
        </Loaded>
      </Panel>
    </Tiles>
  );
}
