/** What is trained: the images or the code, and the network. */
import { Button, Group, Modal, Select, Stack, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Code2, FileUp, Plus } from "lucide-react";
import type { Dataset } from "../api/client";
import { useDatasets, useRuns } from "../api/queries";
import { upload } from "../api/upload";
import { PickButton } from "../components/files";
import { JobProgress } from "../components/JobProgress";
import { Loaded } from "../components/layout";
import { AddDataset } from "../datasets/AddDataset";
import { Sample } from "../datasets/DatasetsPage";
import { imagesIn } from "../datasets/images";
import { count, metric } from "../lib/format";
import { useRights } from "../people/rights";
import type { Form } from "./draft";
import { SpecField } from "./Field";

const exactName = ({ name, version }: Dataset) => `${name}@${version}`;

export function useChosenDataset(form: Form) {
  const path = form.typed["data.path"];
  return useDatasets().data?.find((each) => path === each.name || path === exactName(each) || path === each.id);
}

export function DatasetChoice({ form }: { form: Form }) {
  const [isAdding, adding] = useDisclosure();
  const chosen = useChosenDataset(form);
  const path = chosen ? exactName(chosen) : form.typed["data.path"];
  const add = (
    <AddDataset
      onAdded={(dataset) => {
        form.set({ "data.path": exactName(dataset) });
        adding.close();
      }}
    />
  );
  return (
    <Loaded query={useDatasets()} height={60}>
      {(datasets) => {
        if (!datasets.length && !path) return add;
        const hasVersions = (name: string) => datasets.filter((each) => each.name === name).length > 1;
        const options = datasets.map((each) => ({
          value: exactName(each),
          label: hasVersions(each.name) ? `${each.name}, version ${each.version}` : each.name,
        }));
        return (
          <Stack gap="sm">
            <Group gap="xs" align="flex-start" wrap="nowrap">
              <Select
                flex={1}
                aria-label="Dataset"
                placeholder="Choose a dataset"
                searchable
                allowDeselect={false}
                data={path && !chosen ? [path, ...options] : options}
                value={path ?? null}
                error={form.problem("data.path")}
                onChange={(next) => form.set({ "data.path": next ?? "" })}
              />
              <Button variant="default" leftSection={<Plus size={14} />} onClick={adding.open}>
                Add images
              </Button>
            </Group>
            {chosen?.job && <JobProgress id={chosen.job} doing="Importing. You can start the run meanwhile" />}
            {chosen && !chosen.job && (
              <>
                <Sample dataset={chosen} images={10} />
                <Text size="xs" c="dimmed">
                  {count(imagesIn(chosen), "image")} of {count(chosen.classes.length, "class", "classes")}
                </Text>
              </>
            )}
            <Modal opened={isAdding} onClose={adding.close} title="Add images" size="xl">
              {add}
            </Modal>
          </Stack>
        );
      }}
    </Loaded>
  );
}

const NETWORKS = {
  Standard: ["auto", "convnet", "lenet", "alexnet", "googlenet"],
  "Pretrained, or type any timm name": [
    "resnet18",
    "resnet50",
    "efficientnet_b0",
    "convnext_tiny",
    "vit_small_patch16_224",
  ],
};

export function NetworkField({ form }: { form: Form }) {
  const runs =
    useRuns({ filter: `kind=${form.kind}`, state: ["finished"], limit: 20 }).data?.runs.filter(
      (run) => run.checkpoint,
    ) ?? [];
  const groups = { ...(form.kind === "data" && NETWORKS), "Go on from a run": runs.map((run) => `run:${run.id}`) };
  const describe = (option: string) => {
    const run = runs.find(({ id }) => option === `run:${id}`);
    const accuracy = run?.summary["val/accuracy"];
    return run ? `${run.name} (${accuracy === undefined ? run.id : metric("val/accuracy", accuracy)})` : option;
  };
  return (
    <SpecField
      form={form}
      name="model.name"
      options={Object.entries(groups).map(([group, items]) => ({ group, items }))}
      describeOption={describe}
    />
  );
}

export function NetworkSources({ form, onWrite }: { form: Form; onWrite: () => void }) {
  const weights = useMutation({
    mutationFn: (file: File) => upload(file, file.name),
    onSuccess: (path) => form.set({ "model.weights": path }),
  });
  if (!useRights().runsCode) return null;
  return (
    <Group gap="xs">
      <Button size="xs" variant="default" leftSection={<Code2 size={14} />} onClick={onWrite}>
        Write your own network
      </Button>
      <PickButton
        size="xs"
        loading={weights.isPending}
        leftSection={<FileUp size={14} />}
        onPick={([first]) => first && weights.mutate(first.file)}
      >
        Upload weights
      </PickButton>
    </Group>
  );
}
