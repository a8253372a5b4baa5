import { Button, Group, Select, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { FileText, Hourglass } from "lucide-react";
import { useState } from "react";
import { address, answer, api, type RunDetail, type Schemas } from "../api/client";
import { Blocks } from "../blocks/Blocks";
import { JobProgress } from "../components/JobProgress";
import { Empty, Loaded, Note, Panel } from "../components/layout";
import { imageAddress, type Source, type Split, SPLITS } from "../datasets/images";
import { count, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { useActions } from "../people/rights";
import { useEvaluation } from "./evaluation";
import { Export } from "./Export";
import { type Subject, TryImage } from "./TryImage";
import { TryText } from "./TryText";

/** What becomes of an input that the user chooses. */
type Choosing = { input: Source["input"]; onChoose: (subject: Subject) => void; onAsk: (texts: string[]) => void };

export function Results({ run }: { run: RunDetail }) {
  const [params, change] = useAddress();
  const mayUse = useActions("run", run.id).may("use");
  const [subject, setSubject] = useState<Subject | null>(null);
  const [asked, setAsked] = useState<string[] | null>(null);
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
  if (!offers) return <Loaded query={offering}>{() => null}</Loaded>;

  const step = run.checkpoints.find((each) => String(each.step) === params.get("step"))?.step ?? held;
  const split = SPLITS.find((each) => each === params.get("split")) ?? null;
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
        <Select
          size="xs"
          w={150}
          aria-label="Split"
          placeholder={`Held-out ${offers.input}s`}
          data={SPLITS}
          value={split}
          onChange={(next) => change({ split: next, cell: null })}
        />
        {mayUse && <Export key={model} model={model} formats={offers.exports} />}
      </Group>
      <Evaluated model={model} split={split} input={offers.input} onChoose={setSubject} onAsk={setAsked} />
      {mayUse && offers.input === "text" && <TryText model={model} offers={offers} asked={asked} onAsk={setAsked} />}
      {mayUse && offers.input === "image" && <TryImage model={model} subject={subject} onChoose={setSubject} />}
    </Stack>
  );
}

function Evaluated({ model, split, ...choosing }: Choosing & { model: string; split: Split | null }) {
  const { started, result, isDone } = useEvaluation(model, split);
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
      {(evaluation) => <Report key={started.data} job={started.data ?? ""} of={evaluation} {...choosing} />}
    </Loaded>
  );
}

function Report({ job, of, input = "image", onChoose, onAsk }: Choosing & { job: string; of: Schemas["Evaluation"] }) {
  // A run's own images are always an imported dataset.
  const [dataset, split] = [of.dataset as string, of.split as Split];
  const source: Source = {
    dataset,
    split,
    input,
    onChooseText: ({ parts }) => onAsk(parts.map(({ text }) => text)),
    onChoose: (image) => onChoose({ name: image.path, src: imageAddress(dataset, image.split ?? split, image.index) }),
  };
  return (
    <>
      <Group justify="space-between" align="flex-start" wrap="nowrap">
        <div>
          <Text fw={550}>{of.verdict}</Text>
          <Text c="dimmed">
            On the {count(of.images, input)} of the {split} split.
            {input === "image" && " Choose any image to look closer."}
          </Text>
        </div>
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
      <Blocks of={of.blocks} source={source} />
    </>
  );
}
