import { Button, Group, Pagination, SegmentedControl, Select, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import type { ReactNode } from "react";
import { Link, useNavigate, useParams } from "react-router";
import { answer, api, type Schemas } from "../api/client";
import { useJob } from "../api/queries";
import { type Block, Blocks } from "../blocks/Blocks";
import { DeleteButton } from "../components/DeleteButton";
import { JobProgress } from "../components/JobProgress";
import { Figures, Loaded, Note, Page, Panel } from "../components/layout";
import { Ago } from "../components/run";
import { count, sum, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { useActions, useRights } from "../people/rights";
import { ImageGrid, imagesIn, type Split, SPLITS, useGallery } from "./images";
import { exactName } from "./names";
import { TextList, useTexts } from "./texts";
import { Tokens } from "./Tokens";

type Of = { dataset: Schemas["DatasetDetail"] };

const GALLERY_PAGE = 48;

export function DatasetPage() {
  const { reference: dataset = "" } = useParams();
  const [params] = useAddress();
  const navigate = useNavigate();
  const { data: job, error: isForgotten } = useJob(params.get("job"));
  const { trains } = useRights();
  const isImporting = params.has("job") && !isForgotten && job?.state !== "finished";
  const query = useQuery({
    queryKey: ["dataset", dataset],
    queryFn: () => answer(api.GET("/api/datasets/{dataset}", { params: { path: { dataset } } })),
    meta: { follows: ["datasets"] },
    enabled: !isImporting,
  });
  const { may } = useActions("dataset", query.data ? exactName(query.data) : []);
  if (isImporting && job) {
    return (
      <Page
        title={dataset.replace(/@\d+$/, "")}
        actions={
          job.state === "failed" && (
            <Button component={Link} to="/datasets">
              Try another
            </Button>
          )
        }
      >
        <Panel>
          <JobProgress id={job.id} doing="Importing" />
        </Panel>
      </Page>
    );
  }
  return (
    <Loaded query={query}>
      {(found) => {
        const exact = exactName(found);
        const remove = async () => {
          await answer(api.DELETE("/api/datasets/{dataset}", { params: { path: { dataset: exact } } }));
          await navigate("/datasets");
        };
        const actions = trains && (
          <>
            {may("delete") && (
              <DeleteButton what={`version ${found.version} of ${found.name}`} remove={remove}>
                The imported copy is deleted. Your own files stay, and so do the models trained on it and their results.
              </DeleteButton>
            )}
            <Button
              component={Link}
              to={`/new?${new URLSearchParams({ "data.path": exact })}`}
              leftSection={<Play size={14} />}
            >
              Train on it
            </Button>
          </>
        );
        return (
          <Page
            title={found.name}
            beside={<span className="tag">version {found.version}</span>}
            about={
              <span title={found.source}>
                {found.task && `For ${found.task}: ${found.target}. `}Added <Ago time={found.added} />
              </span>
            }
            actions={actions}
          >
            {found.job ? (
              <Panel>
                <JobProgress id={found.job} doing="Importing" />
              </Panel>
            ) : (
              <Contents dataset={found} />
            )}
          </Page>
        );
      }}
    </Loaded>
  );
}

function Contents({ dataset }: Of) {
  const { skipped, duplicates, near_duplicates: near } = dataset;
  const isText = dataset.input === "text";
  const table = (title: string, columns: string[], rows: string[][]): Block[] =>
    rows.length ? [{ kind: "table", title, about: "", columns, rows }] : [];
  const left = table(
    isText ? "Skipped texts" : "Skipped files",
    [isText ? "text" : "file", "why"],
    skipped.map(({ path, reason }) => [path, reason]),
  );
  const blocks = [
    ...dataset.blocks,
    ...table(
      "Duplicates",
      isText ? ["text", "is repeated at"] : ["file", "has the same pixels as"],
      duplicates.map(([first = "", ...copies]) => [first, copies.join(", ")]),
    ),
    ...table(
      "Near-duplicates",
      ["file", "is the same picture as"],
      near.map(([first = "", ...copies]) => [first, copies.join(", ")]),
    ),
  ];
  return (
    <>
      <Panel>
        <Figures
          of={[
            [`${dataset.input}s`, whole(imagesIn(dataset))],
            ...SPLITS.map((split) => [split, whole(imagesIn(dataset, [split]))] as const),
            ...(dataset.size
              ? [[`stored in ${dataset.channels === 1 ? "grey" : "colour"} at`, `${dataset.size} px`] as const]
              : []),
            ["skipped", whole(skipped.length)],
            ["duplicates", whole(sum(duplicates.map((paths) => paths.length - 1)))],
          ]}
        />
      </Panel>
      {dataset.notes.length > 0 && <Note tone="paused">{dataset.notes.join("\n")}</Note>}
      {left.length > 0 && <Blocks of={left} />}
      {dataset.templated && <Tokens dataset={dataset} />}
      <Gallery dataset={dataset} />
      <Blocks of={blocks} source={{ dataset: dataset.id, split: "train" }} />
    </>
  );
}

function Gallery({ dataset }: Of) {
  const [params, change] = useAddress();
  const splits = SPLITS.filter((each) => imagesIn(dataset, [each]));
  const split = splits.find((each) => each === params.get("split")) ?? "train";
  const label = params.get("class");
  const page = Math.max(1, Math.floor(Number(params.get("page"))) || 1);
  const query = { label, offset: (page - 1) * GALLERY_PAGE, limit: GALLERY_PAGE };
  const pages = (total: number) => (
    <Group justify="space-between" mt="md">
      <Text c="dimmed">{count(total, dataset.input)}</Text>
      <Pagination
        hideWithOnePage
        total={Math.ceil(total / GALLERY_PAGE)}
        value={page}
        onChange={(next) => change({ page: next })}
      />
    </Group>
  );
  const [title, Shown] = dataset.input === "text" ? ["Texts", Texts] : ["Images", Images];
  const filters = (
    <Group gap="xs">
      <SegmentedControl
        size="xs"
        aria-label="Split"
        data={splits}
        value={split}
        onChange={(next) => change({ split: next, page: null })}
      />
      {dataset.classes.length > 0 && (
        <Select
          size="xs"
          w={160}
          aria-label="Class"
          placeholder="All classes"
          searchable
          limit={200}
          clearable
          data={dataset.classes}
          value={label}
          onChange={(next) => change({ class: next, page: null })}
        />
      )}
    </Group>
  );
  return (
    <Panel title={title} actions={filters}>
      <Shown dataset={dataset} split={split} query={query} pages={pages} />
    </Panel>
  );
}

type Paged = Of & {
  split: Split;
  query: { label: string | null; offset: number; limit: number };
  pages: (total: number) => ReactNode;
};

function Images({ dataset, split, query, pages }: Paged) {
  return (
    <Loaded query={useGallery(dataset.id, split, query)}>
      {({ images, total, split, legend }) => (
        <>
          <ImageGrid
            dataset={dataset.id}
            split={split}
            images={images}
            legend={legend}
            caption={({ label }) => label}
          />
          {pages(total)}
        </>
      )}
    </Loaded>
  );
}

function Texts({ dataset, split, query, pages }: Paged) {
  return (
    <Loaded query={useTexts(dataset.id, split, query)}>
      {({ texts, total }) => (
        <>
          <TextList texts={texts} caption={({ label }) => label} />
          {pages(total)}
        </>
      )}
    </Loaded>
  );
}
