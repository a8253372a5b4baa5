/** How the code and the packages of two runs differ. */
import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { answer, api, type Run } from "../api/client";
import { Loaded, Panel, Row, Rows } from "../components/layout";
import { Patch } from "../components/Patch";
import { DASH } from "../lib/format";

export function CodeDifferences({ runs: [first, second, ...more] }: { runs: Run[] }) {
  return first && second && !more.length ? <Between first={first} second={second} /> : null;
}

function Between({ first, second }: { first: Run; second: Run }) {
  const path = { run: first.id, other: second.id };
  const query = useQuery({
    // Packages are known once a run has started.
    queryKey: ["diff", path, first.phase, second.phase, first.state, second.state],
    queryFn: () => answer(api.GET("/api/runs/{run}/diff/{other}", { params: { path } })),
    placeholderData: (before) => before,
  });
  return (
    <Panel title="Code and packages" about={`From ${first.name} to ${second.name}`}>
      <Loaded query={query} height={60}>
        {({ code, packages, environment, notes }) => {
          const rows = [...Object.entries(environment), ...Object.entries(packages)];
          return (
            <Stack gap="xs">
              {rows.length > 0 && (
                <Rows label="Packages that differ" head={["what", first.name, second.name]} height={320}>
                  {rows.map(([name, pair], place) => (
                    <Row key={place} cells={[name, ...pair.map((value) => String(value ?? "") || DASH)]} />
                  ))}
                </Rows>
              )}
              {code.map(({ path, change, patch }) =>
                patch ? (
                  <Patch key={path} text={patch} label={path} />
                ) : (
                  <Text key={path}>{`${path} was ${change}.`}</Text>
                ),
              )}
              {notes.length > 0 && <Text c="dimmed">{notes.join(" ")}</Text>}
              {!rows.length && !code.length && !notes.length && <Text c="dimmed">They are the same.</Text>}
            </Stack>
          );
        }}
      </Loaded>
    </Panel>
  );
}
