/** Where a run's numbers came from: its commit, Python, packages and GPUs, and the run that it repeats. */
import { Anchor, Stack, Text } from "@mantine/core";
import { Link } from "react-router";
import type { RunDetail } from "../api/client";
import { Panel, Row, Rows } from "../components/layout";
import { Patch } from "../components/Patch";
import { count, whole } from "../lib/format";
import { comparison } from "../runs/Selection";

export function Provenance({ run }: { run: RunDetail }) {
  const { commit, branch, remote, changed, diff, python, executable, driver, gpus } = run.provenance;
  const packages = Object.entries(run.provenance.packages);
  const { lineage } = run;
  const facts = [
    ["Commit", commit && [commit.slice(0, 12), branch && `on ${branch}`, remote && `of ${remote}`]],
    ["Not committed", changed.length > 0 && [changed.join(", ")]],
    ["Python", python && [python, `at ${executable}`]],
    ["GPUs", gpus.length > 0 && [gpus.join(", "), driver && `with driver ${driver}`]],
  ] as const;
  if (!lineage && !facts.some(([, words]) => words)) return null;
  return (
    <Panel title="Provenance">
      <Stack gap="xs" style={{ overflowWrap: "anywhere" }}>
        {lineage && (
          <Text>
            A {lineage.how} of{" "}
            <Anchor component={Link} to={`/runs/${lineage.run}`} underline="always">
              {lineage.run}
            </Anchor>
            {lineage.step !== null && ` from step ${whole(lineage.step)}`}
            {lineage.changes.length > 0 && `, with ${lineage.changes.join(", ")} changed`}. {lineage.notes.join(" ")}{" "}
            <Anchor component={Link} to={comparison([lineage.run, run.id])} underline="always">
              Compare them
            </Anchor>
          </Text>
        )}
        {facts.map(
          ([label, words]) =>
            words && (
              <Text key={label}>
                <b>{label}</b> {words.filter(Boolean).join(" ")}
              </Text>
            ),
        )}
        {diff && (
          <details>
            <summary>Uncommitted changes</summary>
            <Patch text={diff} label="Uncommitted changes" />
          </details>
        )}
        {packages.length > 0 && (
          <details>
            <summary>{count(packages.length, "package")}</summary>
            <Rows label="Packages" head={["package", "version"]} height={320}>
              {packages.map((cells) => (
                <Row key={cells[0]} cells={cells} />
              ))}
            </Rows>
          </details>
        )}
      </Stack>
    </Panel>
  );
}
