import { Box, Button, Group, Select, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { FileText, Hourglass } from "lucide-react";
import { useState } from "react";
import { address, answer, api, type RunDetail, type Schemas } from "../api/client";
import { useDatasets } from "../api/queries";
import { Blocks } from "../blocks/Blocks";
import { JobProgress } from "../components/JobProgress";
import { Empty, Figures, Loaded, Note, Panel } from "../components/layout";
import { imageAddress, imagesIn, type Source, type Split, SPLITS } from "../datasets/images";
import { count, metric, whole } from "../lib/format";
import { useAddress, useKept } from "../lib/hooks";
import { useActions } from "../people/rights";
import { useEvaluation } from "./evaluation";
import { Export } from "./Export";
import { type Subject, TryImage } from "./TryImage";
import { TryText } from "./TryText";

interface Looking {
  input: NonNullable<Source["input"]>;
  hasDataset: boolean;
  /** What becomes of an input that is chosen, for those who may try the model. */
  onChoose?: (subject: Subject) => void;
  onAsk?: (texts: string[]) => void;
}

export function Results({ run }: { run: RunDetail }) {
  const [params, change] = useAddress();
  const mayUse = useActions("run", run.id).may("use");
  const [subject, setSubject] = useKept<Subject | null>(`subject ${run.id}`, null);
  const [asked, setAsked] = useKept<string[] | null>(`asked ${run.id}`, null);
  const datasets = useDatasets();
  const offering = useQuery({
    queryKey: ["offers", run.id],
    queryFn: () => answer(api.GET("/api/models/offers", { params: { query: { run: run.id } } })),
    enabled: run.checkpoints.length > 0,
  });
  const best = run.checkpoints.find((each) => each.best) ?? run.checkpoints.at(-1);
  // Each new best of a run in progress would start another evaluation, so the first one seen is held.
  const [held, setHeld] = useState(best?.step);
  if (best && held !== best.step && (held === undefined || run.state !== "running")) setHeld(best.step);
  if (!best || held === undefined)
    return (
      <Empty icon={Hourglass} title="No model yet">
        Results appear once the first checkpoint is saved.
      </Empty>
    );
  const offers = offering.data;
  if (!offers || !datasets.data) return <Loaded<unknown> query={offers ? datasets : offering}>{() => null}</Loaded>;

  const step = run.checkpoints.find((each) => String(each.step) === params.get("step"))?.step ?? held;
  const dataset = datasets.data.find(({ id }) => run.has_dataset && id === run.dataset);
  const splits = SPLITS.filter((each) => dataset && imagesIn(dataset, [each]));
  const split = splits.find((each) => each === params.get("split")) ?? null;
  const looking: Looking = {
    input: offers.input,
    hasDataset: dataset !== undefined,
    ...(mayUse && { onChoose: setSubject, onAsk: setAsked }),
  };
  const model = `${run.id}@${step}`;
  const steps = [...new Set([...run.checkpoints.map((each) => each.step), step])];
  return (
    <Stack>
      <Group gap="xs">
        <Select
          size="xs"
          w={190}
          aria-label="Checkpoint"
          allowDeselect={false}
          value={String(step)}
          onChange={(next) => change({ step: next, cell: null })}
          data={steps.map((each) => ({
            value: String(each),
            label: `Step ${whole(each)}${each === best.step && best.best ? ", the best" : ""}`,
          }))}
        />
        {dataset && (
          <Select
            size="xs"
            w={150}
            aria-label="Split"
            placeholder={`Held-out ${offers.input}s`}
            data={splits}
            value={split}
            onChange={(next) => change({ split: next, cell: null })}
          />
        )}
        {mayUse && <Export key={model} model={model} formats={offers.exports} />}
      </Group>
      {!dataset && (
        <Note tone="cancelled">
          This run's dataset has been deleted, so its {offers.input}s cannot be shown or evaluated again. The model
          works as before.
        </Note>
      )}
      <Evaluated run={run} model={model} split={split} {...looking} />
      {mayUse && offers.input === "text" && <TryText model={model} offers={offers} asked={asked} onAsk={setAsked} />}
      {mayUse && offers.input === "image" && <TryImage model={model} subject={subject} onChoose={setSubject} />}
    </Stack>
  );
}

/** For a checkpoint whose results were not kept. */
function LastFigures({ run }: { run: RunDetail }) {
  const names = Object.keys(run.summary).filter((name) => /^(test|val)\//.test(name));
  return (
    <Panel title="What the run measured" about={run.verdict ?? "The last value of each metric."}>
      <Figures of={names.sort().map((name) => [name, metric(name, run.summary[name])])} />
    </Panel>
  );
}

function Evaluated({
  run,
  model,
  split,
  ...looking
}: Looking & { run: RunDetail; model: string; split: Split | null }) {
  const { started, result, isDone } = useEvaluation(model, split);
  if (!looking.hasDataset && started.error?.status) return <LastFigures run={run} />;
  if (!isDone)
    return (
      <Loaded query={started} height={70}>
        {(job) => (
          <Panel>
            <JobProgress id={job} doing="Evaluating" />
          </Panel>
        )}
      </Loaded>
    );
  return (
    <Loaded query={result}>
      {(evaluation) => <Report key={started.data} job={started.data ?? ""} of={evaluation} {...looking} />}
    </Loaded>
  );
}

function Report({ job, of, input, hasDataset, onChoose, onAsk }: Looking & { job: string; of: Schemas["Evaluation"] }) {
  // A run's own images are always an imported dataset.
  const [dataset, split] = [of.dataset as string, of.split as Split];
  const source: Source = {
    dataset,
    split,
    input,
    onChooseText: onAsk && (({ parts }) => onAsk(parts.map(({ text }) => text))),
    onChoose:
      onChoose &&
      ((image) => onChoose({ name: image.path, src: imageAddress(dataset, image.split ?? split, image.index) })),
  };
  return (
    <>
      <Group justify="space-between" align="flex-start">
        <Box flex="1 1 260px">
          <Text fw={550}>{of.verdict}</Text>
          <Text c="dimmed">
            On the {count(of.images, input)} of the {split} split.
            {input === "image" && hasDataset && " Choose any image to look closer."}
          </Text>
        </Box>
        <Button
          component="a"
          href={address(["models", "evaluations", job, "report"])}
          download
          size="xs"
          variant="default"
          flex="none"
          leftSection={<FileText size={14} />}
        >
          Download the report
        </Button>
      </Group>
      {of.warnings.length > 0 && <Note tone="paused">{of.warnings.join("\n")}</Note>}
      <Blocks of={of.blocks} source={hasDataset ? source : undefined} />
    </>
  );
}
