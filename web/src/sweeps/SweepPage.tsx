import { Button, Group, Pagination, Progress, Stack, Text, Title } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { Copy, Download } from "lucide-react";
import { Link, useNavigate, useParams } from "react-router";
import { address, answer, api, type Schemas } from "../api/client";
import { useRuns } from "../api/queries";
import { Blocks } from "../blocks/Blocks";
import { DeleteButton } from "../components/DeleteButton";
import { Figures, Loaded, Note, Page, Panel, Row, Rows } from "../components/layout";
import { Ago, Labels, StateBadge, Unused } from "../components/run";
import { cloneOf } from "../form/start";
import { count, metric, percent, whole } from "../lib/format";
import { useChoice, useKept } from "../lib/hooks";
import { useActions, useRights } from "../people/rights";
import { STEERING } from "../runs/actions";
import { GroupTable, Overlay } from "../runs/Groups";
import { comparison } from "../runs/Selection";
import { Edit, Extend } from "./changes";
import { axesOf, type Brushes, Parallel, passes, sweptKeys } from "./Parallel";
import { shown } from "./scales";

type Of = { sweep: Schemas["SweepDetail"] };

const PAGE = 20;

export function SweepPage() {
  const { id: sweep = "" } = useParams();
  const query = useQuery({
    queryKey: ["sweep", sweep],
    queryFn: () => answer(api.GET("/api/sweeps/{sweep}", { params: { path: { sweep } } })),
    meta: { follows: ["sweeps", "runs"], pace: 1000 },
  });
  return <Loaded query={query}>{(found) => <SweepView key={found.id} sweep={found} />}</Loaded>;
}

function SweepView({ sweep }: Of) {
  const [brushes, setBrushes] = useKept<Brushes>(`brushes ${sweep.id}`, {});
  const [asked, setPage] = useChoice("page", 1);
  const [axes, keys, judge] = [axesOf(sweep), sweptKeys(sweep), sweep.metric ?? "score"];
  const ranked = sweep.members.filter((member) => passes(member, axes, brushes)).sort((a, b) => a.rank - b.rank);
  const page = Math.max(1, Math.min(Math.floor(asked), Math.ceil(ranked.length / PAGE)));
  const listed = ranked.slice((page - 1) * PAGE, page * PAGE);
  // By number, so that a line keeps its colour while the ranking changes.
  const ids = listed.toSorted((a, b) => a.number - b.number).map(({ run }) => run);
  const best = sweep.members.find(({ run }) => run === sweep.best);
  const isRepeated = sweep.ranking.length > 0;
  const spread =
    sweep.best_std == null ? undefined : `± ${metric(judge, sweep.best_std)}, of ${sweep.best_of} runs' best values`;
  const table = <GroupTable of={[sweep.id]} />;
  const brush = (next: Brushes) => {
    setBrushes(next);
    if (asked !== 1) setPage(1);
  };
  return (
    <Page
      title={sweep.name}
      beside={<StateBadge of={sweep} />}
      about={
        <Group gap="4px 12px">
          <span>
            Sweep {sweep.id} · by {sweep.user} · <Ago time={sweep.created} />
          </span>
          <Labels of={sweep} />
        </Group>
      }
      actions={<Actions sweep={sweep} />}
    >
      {sweep.reason && <Note tone={sweep.state}>{sweep.reason}</Note>}
      <Unused of={sweep} />
      {sweep.blocks.length > 0 && <Blocks of={sweep.blocks} source={{ dataset: "", split: "test" }} />}
      <Panel>
        <Figures
          of={[
            ["runs done", `${sweep.done} of ${sweep.total}`],
            [`best ${isRepeated ? "mean " : ""}${judge}`, metric(judge, sweep.best_score), spread],
            ...Object.entries((best && sweep.ranking[0]?.settings) ?? best?.values ?? {}).map(
              ([key, value]) => [`its ${key}`, <div className="clip">{shown(value)}</div>] as const,
            ),
          ]}
        />
      </Panel>
      {isRepeated && table}
      <Panel
        title="Settings and scores"
        about="Each line is a run, and the better ones are orange. Drag along an axis, or move its ends with the arrow keys, to narrow them down."
        actions={
          Object.values(brushes).some(Boolean) && (
            <Button size="compact-xs" variant="default" onClick={() => brush({})}>
              Show all
            </Button>
          )
        }
      >
        <Parallel {...{ sweep, axes, brushes }} onBrush={brush} />
        <Importance sweep={sweep} />
      </Panel>
      <Panel
        flush
        title={`${count(ranked.length, "run")}, the best first`}
        about={isRepeated && "By the mean of each setting. A setting that lacks a run comes after those that have all."}
        actions={
          <Group gap="xs">
            <Pagination hideWithOnePage total={Math.ceil(ranked.length / PAGE)} value={page} onChange={setPage} />
            <Button size="xs" variant="default" component={Link} to={comparison(ids)}>
              Compare
            </Button>
          </Group>
        }
      >
        <Rows label="The sweep's runs" head={["run", "state", judge, ...keys, "step"]}>
          {listed.map((member) => (
            <Row
              key={member.run}
              cells={[
                <Group gap={6} wrap="nowrap">
                  <Link className="name" to={`/runs/${member.run}`}>
                    Run {member.number}
                  </Link>
                  {member === best && <span className="tag">best</span>}
                </Group>,
                <span title={member.reason ?? undefined}>
                  <StateBadge of={member} />
                </span>,
                <Text inherit fw={700} c={member.state === "failed" ? "dimmed" : undefined}>
                  {metric(judge, member.score)}
                </Text>,
                ...keys.map((key) => (
                  <div className="clip">
                    {shown(member.values[key])} {member.unused.includes(key) && <span className="tag">unused</span>}
                  </div>
                )),
                whole(member.step),
              ]}
            />
          ))}
        </Rows>
      </Panel>
      {ids.length > 0 && <ListedCurves sweep={sweep} ids={ids} />}
      {!isRepeated && table}
    </Page>
  );
}

function ListedCurves({ sweep, ids }: Of & { ids: string[] }) {
  const found = useRuns({ id: ids }).data?.runs ?? [];
  const runs = ids.flatMap((id) => found.filter((run) => run.id === id));
  // Means are of finished runs, so a sweep that runs is watched run by run.
  const usual = sweep.ranking.length && sweep.state === "finished" ? "groups" : "runs";
  return runs.length > 0 && <Overlay runs={runs} of={[sweep.id]} usual={usual} />;
}

function Importance({ sweep }: Of) {
  const shares = Object.entries(sweep.importance).sort((a, b) => b[1] - a[1]);
  return (
    shares.length > 1 && (
      <Stack gap={6} mt="md">
        <Title order={3}>What sets the better runs apart</Title>
        <Group gap="6px 28px">
          {shares
            .filter(([, share]) => share > 0)
            .map(([key, share]) => (
              <Group key={key} gap="xs">
                <Text size="xs">
                  {key} {percent(share, 0)}
                </Text>
                <Progress w={100} size={6} value={100 * share} aria-hidden />
              </Group>
            ))}
          {shares.some(([, share]) => !share) && (
            <Text size="xs" c="dimmed">
              These runs show no effect of the rest.
            </Text>
          )}
        </Group>
      </Stack>
    )
  );
}

/** Other people get only the names under `env`, be they set or swept. */
function withoutEnv(spec: Of["sweep"]["spec"]) {
  const search = spec.search as { space: Record<string, unknown> };
  const space = Object.fromEntries(Object.entries(search.space).filter(([key]) => key.split(".")[0] !== "env"));
  return { ...spec, env: undefined, search: { ...search, space } };
}

/** The list of folds follows from `data.folds`, which a clone may change. */
function withoutFolds(spec: Of["sweep"]["spec"]) {
  const search = spec.search as { space: Record<string, unknown> };
  const others = Object.entries(search.space).filter(([key]) => key !== "data.fold");
  return { ...spec, search: others.length ? { ...search, space: Object.fromEntries(others) } : undefined };
}

function Actions({ sweep }: Of) {
  const navigate = useNavigate();
  const path = { sweep: sweep.id };
  const { controls } = useRights();
  const { may } = useActions("sweep", sweep.id);
  const steer = useMutation({
    mutationFn: (action: (typeof STEERING)[number]["action"]) =>
      answer(api.POST("/api/sweeps/{sweep}/actions/{action}", { params: { path: { ...path, action } } })),
  });
  const clone = useMutation({
    mutationFn: () => cloneOf(sweep.runs[0], () => withoutFolds(controls(sweep) ? sweep.spec : withoutEnv(sweep.spec))),
    // Not by the address, which would leave the environment's secrets in the browser's history.
    onSuccess: (state) => navigate("/new", { state }),
  });
  const remove = async () => {
    await answer(api.DELETE("/api/sweeps/{sweep}", { params: { path } }));
    await navigate("/sweeps");
  };
  return (
    <>
      {sweep.cross_validation.length > 0 && (
        <Button
          variant="default"
          component="a"
          href={`${address(["sweeps", sweep.id, "held-out"])}?format=csv`}
          leftSection={<Download size={14} />}
        >
          Held-out answers
        </Button>
      )}
      {may("edit") && <Edit sweep={sweep} />}
      {may("extend") && <Extend sweep={sweep} />}
      {may("clone") && (
        <Button variant="default" leftSection={<Copy size={14} />} onClick={() => clone.mutate()}>
          Clone
        </Button>
      )}
      {STEERING.filter(({ action }) => may(action)).map((each) => (
        <Button
          key={each.action}
          variant="default"
          leftSection={<each.icon size={14} />}
          onClick={() => steer.mutate(each.action)}
        >
          {each.label}
        </Button>
      ))}
      {may("delete") && (
        <DeleteButton what={sweep.name} remove={remove}>
          Its {count(sweep.runs.length, "run")} are deleted with it, for good.
        </DeleteButton>
      )}
    </>
  );
}
