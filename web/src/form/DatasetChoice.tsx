import { Button, Group, Modal, Select, Stack, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { Plus } from "lucide-react";
import type { Dataset } from "../api/client";
import { JobProgress } from "../components/JobProgress";
import { AddDataset } from "../datasets/AddDataset";
import { describe, Sample } from "../datasets/images";
import { exactName } from "../datasets/names";
import type { Form } from "./draft";
import { isSource } from "./written";

export function DatasetChoice({ form, datasets }: { form: Form; datasets: Dataset[] }) {
  const [isAdding, adding] = useDisclosure();
  const chosen = form.dataset;
  const path = chosen ? exactName(chosen) : form.typed["data.path"];
  const add = (
    <AddDataset
      onAdded={(dataset) => {
        form.set({ "data.path": exactName(dataset) });
        adding.close();
      }}
    />
  );
  if (!datasets.length && !path) return add;
  const hasVersions = (name: string) => datasets.filter((each) => each.name === name).length > 1;
  const options = datasets.map((each) => ({
    value: exactName(each),
    label: hasVersions(each.name) ? `${each.name}, version ${each.version}` : each.name,
  }));
  const isGone = path && !chosen && !isSource(path);
  return (
    <Stack gap="sm">
      <Group gap="xs" align="flex-start">
        <Select
          flex="1 1 200px"
          aria-label="Dataset"
          placeholder="Choose a dataset"
          searchable
          allowDeselect={false}
          data={path && !chosen ? [path, ...options] : options}
          value={path || null}
          error={isGone ? "The server has no such dataset. Choose another." : form.problem("data.path")}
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
}
