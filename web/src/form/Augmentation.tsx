import { Button, Group, SegmentedControl, SimpleGrid, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Shuffle } from "lucide-react";
import { type ReactNode, useState } from "react";
import { answer, api } from "../api/client";
import { Loaded } from "../components/layout";
import { Picture, pngAddress } from "../datasets/images";
import type { Form } from "./draft";

/** `fields` are shown when the changes are the user's to choose. */
export function Augmentation({ form, fields }: { form: Form; fields: (form: Form) => ReactNode }) {
  const keys = Object.keys(form.typed).filter((key) => key.startsWith("augment."));
  const mode = keys.length ? "Choose" : form.typed.augment === "none" ? "None" : "Automatic";
  const choose = (next: string) =>
    form.set({
      ...Object.fromEntries(keys.map((key) => [key, undefined])),
      augment: next === "Automatic" ? undefined : "none",
      "augment.flip": next === "Choose" ? "horizontal" : undefined,
    });
  // The chosen changes are laid over none, so that emptying every field does not bring back the automatic ones.
  const overNone: Form = { ...form, set: (changes) => form.set({ augment: "none", ...changes }) };
  return (
    <>
      <SegmentedControl
        size="xs"
        w="fit-content"
        aria-label="Augmentation"
        data={["Automatic", "None", "Choose"]}
        value={mode}
        onChange={choose}
      />
      {mode === "Automatic" && (
        <Text size="xs" c="dimmed">
          Chosen to suit the images and the network when the run starts.
        </Text>
      )}
      {mode === "Choose" && (
        <>
          {fields(overNone)}
          <AugmentedImages form={form} />
        </>
      )}
    </>
  );
}

function AugmentedImages({ form }: { form: Form }) {
  const { dataset } = form;
  const [seed, setSeed] = useState(0);
  const chosen = form.draft?.spec.augment;
  const augment = (chosen && typeof chosen === "object" ? chosen : {}) as Record<string, unknown>;
  const body = { dataset: dataset?.id ?? "", augment, seed };
  const isReady = dataset?.job === null;
  const preview = useQuery({
    queryKey: ["augmented", body],
    queryFn: () => answer(api.POST("/api/forms/augmentations", { body })),
    placeholderData: keepPreviousData,
    enabled: isReady && form.draft?.problems.length === 0,
  });
  if (!isReady)
    return (
      <Text size="xs" c="dimmed">
        Choose a dataset to see the changes on its images.
      </Text>
    );
  return (
    <Stack gap={6} maw={640}>
      <Group justify="space-between">
        <Text size="xs" c="dimmed">
          Your images, each followed by five ways in which training may see it
        </Text>
        <Button
          size="compact-xs"
          variant="default"
          leftSection={<Shuffle size={12} />}
          loading={preview.isFetching}
          onClick={() => setSeed(seed + 1)}
        >
          Others
        </Button>
      </Group>
      <Loaded query={preview} height={300}>
        {(rows) => (
          <SimpleGrid cols={6} spacing={6}>
            {rows.flatMap(({ original, changed }, row) =>
              [original, ...changed].map((png, place) => (
                <Picture key={`${row} ${place}`} src={pngAddress(png)} alt={place ? "Augmented" : "Original"} />
              )),
            )}
          </SimpleGrid>
        )}
      </Loaded>
    </Stack>
  );
}
