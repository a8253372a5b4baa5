import { Group, Select, Stack } from "@mantine/core";
import { Hourglass } from "lucide-react";
import { useState } from "react";
import type { RunDetail, Schemas } from "../api/client";
import { JobProgress } from "../components/JobProgress";
import { Empty, Figures, Loaded, Panel, Row, Rows, Tiles } from "../components/layout";
import { imageAddress, ImageGrid, type Shown, type Split, SPLITS, useGallery } from "../datasets/images";
import { percent, whole } from "../lib/format";
import { useAddress } from "../lib/hooks";
import { useRights } from "../people/rights";
import { Confusion } from "./Confusion";
import { useEvaluation } from "./evaluation";
import { Export } from "./Export";
import { type Subject, TryImage } from "./TryImage";

export function Results({ run }: { run: RunDetail }) {
  const [params, change] = useAddress();
  const { trains } = useRights();
  const [subject, setSubject] = useState<Subject | null>(null);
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
          placeholder="Held-out images"
          data={SPLITS}
          value={split}
          onChange={(next) => change({ split: next, cell: null })}
        />
        {trains && <Export key={model} model={model} />}
      </Group>
      <Evaluated model={model} split={split} onChoose={setSubject} />
      {trains && <TryImage model={model} subject={subject} onChoose={setSubject} />}
    </Stack>
  );
}

function Evaluated({
  model,
  split,
  onChoose,
}: {
  model: string;
  split: Split | null;
  onChoose: (subject: Subject) => void;
}) {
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
    <Loaded query={result}>{(evaluation) => <Report key={started.data} of={evaluation} onChoose={onChoose} />}</Loaded>
  );
}

function Report({ of, onChoose }: { of: Schemas["Evaluation"]; onChoose: (subject: Subject) => void }) {
  // A run's own images are always an imported dataset.
  const source = { dataset: of.dataset as string, split: of.split as Split };
  const choose = ({ index, path }: Shown) =>
    onChoose({ name: path, src: imageAddress(source.dataset, source.split, index) });
  const index = of.mistakes.map((each) => each.index);
  // With no places named, the gallery answers with its first images, which are then not shown.
  const gallery = useGallery(source.dataset, source.split, { index, limit: index.length || 1 }).data;
  const mistakes = of.mistakes.flatMap(({ label, truth, probability }, place) => {
    const image = gallery?.images[place];
    return image
      ? {
          ...image,
          caption: (
            <>
              <b>{label}</b> {percent(probability, 0)}
              <br />
              is {truth}
            </>
          ),
        }
      : [];
  });
  return (
    <>
      <Panel>
        <Figures
          of={[
            [`accuracy on ${of.split}`, percent(of.accuracy)],
            ["95% interval", of.accuracy_interval.map((edge) => percent(edge, 0)).join(" to ")],
            ["balanced accuracy", percent(of.balanced_accuracy)],
            ...(of.classes.length > 5 ? [["in the top five", percent(of.top5_accuracy)] as const] : []),
            ["always the largest class", percent(of.majority_baseline)],
            ["images", whole(of.images)],
          ]}
        />
      </Panel>
      <Tiles fit width={460}>
        <Confusion of={of} {...source} onChoose={choose} />
        <Panel
          flush
          title="Each class"
          about="Recall is the share of its images that are found. Precision is the share of its answers that are right."
        >
          <Rows label="Each class" head={["class", "images", "recall", "precision"]} height={520}>
            {Object.entries(of.per_class).map(([name, report]) => (
              <Row
                key={name}
                cells={[
                  <div className="clip">{name}</div>,
                  whole(report.images),
                  percent(report.recall),
                  percent(report.precision),
                ]}
              />
            ))}
          </Rows>
        </Panel>
      </Tiles>
      <Panel
        title="Worst mistakes"
        about={
          of.mistakes.length
            ? "The wrong answers that it was surest of. Choose one to see what it looked at."
            : "It made none on these images."
        }
      >
        <ImageGrid {...source} images={mistakes} onChoose={choose} />
      </Panel>
    </>
  );
}
