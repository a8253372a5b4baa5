/** An example as a language model gets it. */
import { Group, NumberInput, Stack, Text, TextInput } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, type Dataset } from "../api/client";
import { Loaded, Note, Panel } from "../components/layout";
import { count, whole } from "../lib/format";
import { useRights } from "../people/rights";
import { imagesIn } from "./images";
import { Parts } from "./texts";

export function Tokens({ dataset }: { dataset: Dataset }) {
  const { trains } = useRights();
  const [query, setQuery] = useState<{ index: number; model?: string }>({ index: 0 });
  const path = { dataset: dataset.id, split: "train" as const };
  const example = useQuery({
    queryKey: ["tokens", dataset.id, query],
    queryFn: () => answer(api.GET("/api/datasets/{dataset}/{split}/tokens", { params: { path, query } })),
    placeholderData: keepPreviousData,
  });
  const choose = (model: string) => setQuery({ ...query, model: model.trim() || undefined });
  const choices = (
    <Group gap="xs">
      {trains && (
        <TextInput
          size="xs"
          w={280}
          aria-label="Model"
          placeholder={example.data?.model ?? "A model's name on the hub"}
          onBlur={({ target }) => choose(target.value)}
          onKeyDown={({ key, currentTarget }) => key === "Enter" && choose(currentTarget.value)}
        />
      )}
      <NumberInput
        size="xs"
        w={90}
        aria-label="Example"
        min={1}
        max={imagesIn(dataset, ["train"])}
        clampBehavior="strict"
        allowDecimal={false}
        defaultValue={1}
        onChange={(next) => setQuery({ ...query, index: Math.max(0, Number(next) - 1) })}
      />
    </Group>
  );
  return (
    <Panel title="As the model gets it" about="It learns to write what is marked." actions={choices}>
      <Loaded query={example} height={120}>
        {(found) => (
          <Stack gap="xs" role="status" aria-label="The example's tokens">
            {found.notes.length > 0 && <Note tone="paused">{found.notes.join("\n")}</Note>}
            {found.sequences.slice(0, 10).map((parts, place) => (
              <Text key={place} ff="monospace" size="sm" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
                <Parts of={parts} />
              </Text>
            ))}
            <Text size="xs" c="dimmed">
              {found.path}: {whole(found.learnt)} of {count(found.tokens, "token")} are learnt
            </Text>
          </Stack>
        )}
      </Loaded>
    </Panel>
  );
}
