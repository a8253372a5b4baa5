/** A dataset's texts on screen. */
import { Stack, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Fragment, type ReactNode, useState } from "react";
import { answer, api, type Dataset, type Schemas } from "../api/client";
import { Loaded } from "../components/layout";
import type { operations } from "../generated/api";
import type { Source, Split } from "./images";

export type Example = Schemas["TextExample"];

export const useTexts = (
  dataset: string,
  split: Split,
  query: operations["list_dataset_texts"]["parameters"]["query"],
) =>
  useQuery({
    queryKey: ["texts", dataset, split, query],
    queryFn: () =>
      answer(api.GET("/api/datasets/{dataset}/{split}/texts", { params: { path: { dataset, split }, query } })),
    placeholderData: keepPreviousData,
  });

export const Parts = ({ of }: { of: Example["parts"] }) =>
  of.map(({ name, text, marked }, place) => (
    <Fragment key={place}>
      {name && place > 0 && "\n"}
      {name && <span className="part">{name}</span>}
      {marked ? <mark>{text}</mark> : text}
    </Fragment>
  ));

/** A click shows all of a long text, unless `onChoose` has another use for it. */
export function TextList(props: {
  texts: Example[];
  caption: (text: Example, place: number) => ReactNode;
  onChoose?: (text: Example) => void;
}) {
  const [opened, setOpened] = useState<Example | null>(null);
  const choose = props.onChoose ?? ((text: Example) => setOpened(text === opened ? null : text));
  return (
    <div className="texts">
      {props.texts.map((text, place) => (
        <UnstyledButton key={`${place} ${text.path}`} title={text.path} onClick={() => choose(text)}>
          <Text component="div" dir="auto" lineClamp={text === opened ? undefined : 8}>
            <Parts of={text.parts} />
          </Text>
          <Text component="div" size="xs" c="dimmed">
            {props.caption(text, place)}
          </Text>
        </UnstyledButton>
      ))}
    </div>
  );
}

export function TextsAt(props: { source: Source; index: number[]; caption?: (place: number) => ReactNode }) {
  const { source, index, caption } = props;
  return (
    <Loaded query={useTexts(source.dataset, source.split, { index, limit: index.length || 1 })}>
      {({ texts }) => (
        <TextList
          texts={texts.slice(0, index.length)}
          caption={({ path }, place) => caption?.(place) ?? path}
          onChoose={source.onChooseText}
        />
      )}
    </Loaded>
  );
}

export function TextSample({ dataset }: { dataset: Dataset }) {
  const sample = useTexts(dataset.id, "train", { limit: 3 });
  return (
    <Stack gap={4} mih={64}>
      {!sample.isPlaceholderData &&
        sample.data?.texts.map(({ index, label, parts }) => (
          <Text key={index} size="xs" truncate>
            {label && <span className="part">{label}</span>}
            {parts.map(({ text }) => text.slice(0, 200)).join(" ")}
          </Text>
        ))}
    </Stack>
  );
}
