import { Button, Stack, Text, Textarea } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { KeyboardEvent } from "react";
import { answer, api, type Schemas } from "../api/client";
import { Loaded, Note, Panel, Tiles } from "../components/layout";
import { useAnswerPlace } from "../lib/focus";
import { useKept } from "../lib/hooks";
import { Output } from "./Output";

interface Props {
  model: string;
  offers: Schemas["ModelOffers"];
  /** One text for each of the model's fields. */
  asked: string[] | null;
  onAsk: (texts: string[]) => void;
}

export function TryText({ model, offers, asked, onAsk }: Props) {
  const [typed, setTyped] = useKept(`typed ${model}`, { after: asked, texts: asked ?? [] });
  if (typed.after !== asked) setTyped({ after: asked, texts: asked ?? [] });
  const texts = offers.fields.map((_, place) => typed.texts[place] ?? "");
  const isWhole = texts.every((text) => text.trim());
  const top = useAnswerPlace(asked, "center");
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    if (isWhole) onAsk(texts);
  };
  return (
    <Panel title="Try the model" about="Enter asks it. Shift and Enter starts a new line.">
      <Stack ref={top} gap="sm">
        {offers.fields.map((field, place) => (
          <Textarea
            key={place}
            label={field}
            autosize
            minRows={2}
            maxRows={12}
            dir="auto"
            value={texts[place]}
            onKeyDown={onKeyDown}
            onChange={({ target }) =>
              setTyped({ after: asked, texts: texts.map((text, at) => (at === place ? target.value : text)) })
            }
          />
        ))}
        <Button size="xs" mr="auto" disabled={!isWhole} onClick={() => onAsk(texts)}>
          Ask
        </Button>
        {asked && <Answered model={model} texts={asked} base={offers.base} />}
      </Stack>
    </Panel>
  );
}

function Answered({ model, texts: [text = "", pair], base }: { model: string; texts: string[]; base: boolean }) {
  const body = { model, text, pair, base };
  const prediction = useQuery({
    queryKey: ["text-prediction", body],
    queryFn: () => answer(api.POST("/api/models/text-prediction", { body })),
  });
  return (
    <Loaded query={prediction} height={120}>
      {(found) => (
        <Stack gap="xs" role="status" aria-label="What the model says">
          {found.truncated && <Note tone="paused">The text is too long, so the model read only a part of it.</Note>}
          {found.unfamiliar === true && (
            <Note tone="paused">This is unlike the texts that the model learnt from, so its answer may be wrong.</Note>
          )}
          {found.outputs?.map((output, place) => (
            <div key={output.name}>
              <Output of={output} strong={place === 0} />
            </div>
          ))}
          <Tiles fit width={320}>
            <Written title="Before training" text={found.base} />
            <Written title="After training" text={found.answer} />
          </Tiles>
        </Stack>
      )}
    </Loaded>
  );
}

const Written = ({ title, text }: { title: string; text?: string }) =>
  text !== undefined && (
    <div>
      <Text size="xs" c="dimmed">
        {title}
      </Text>
      <Text dir="auto" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
        {text}
      </Text>
    </div>
  );
