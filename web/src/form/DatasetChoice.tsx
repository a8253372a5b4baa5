import { Button, Group, Modal, Select, Stack, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { Plus } from "lucide-react";
import { useDatasets } from "../api/queries";
import { JobProgress } from "../components/JobProgress";
import { Loaded } from "../components/layout";
import { AddDataset } from "../datasets/AddDataset";
import { describe, Sample } from "../datasets/images";
import { exactName } from "../datasets/names";
import type { Form } from "./draft";

export function useChosenDataset({ typed }: Pick<Form, "typed">) {
  const path = typed["data.path"];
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
                Add images or texts
              </Button>
            </Group>
            {chosen?.job && <JobProgress id={chosen.job} doing="Importing. You can start the run meanwhile" />}
            {chosen && !chosen.job && (
              <>
                <Sample dataset={chosen} images={10} />
                <Text size="xs" c="dimmed">
                  {describe(chosen)}
                </Text>
              </>
            )}
            <Modal opened={isAdding} onClose={adding.close} title="Add images or texts" size="xl">
              {add}
            </Modal>
          </Stack>
        );
      }}
    </Loaded>
  );
}
