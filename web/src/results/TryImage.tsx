import { SimpleGrid, Stack, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, asBytes, type Schemas } from "../api/client";
import { DropZone, PickButton } from "../components/files";
import { Loaded, Note, Panel, Tiles } from "../components/layout";
import { ClassLegend } from "../datasets/ClassLegend";
import { Picture, pngAddress } from "../datasets/images";
import type { Picked } from "../lib/files";
import { useAnswerPlace } from "../lib/focus";
import { Layers } from "./Layers";
import { Output } from "./Output";

/** An image from the user's machine, or the address of one of the dataset's. */
export type Subject = { name: string; src: string } | { name: string; file: File; id: number };

export function TryImage({
  model,
  subject,
  onChoose,
}: {
  model: string;
  subject: Subject | null;
  onChoose: (subject: Subject) => void;
}) {
  const pick = ([first]: Picked[]) => first && onChoose({ name: first.path, file: first.file, id: Date.now() });
  const top = useAnswerPlace(subject, "start");
  return (
    <Stack ref={top} style={{ scrollMarginTop: 72 }} mih={subject ? "80vh" : undefined}>
      <DropZone title="Drop an image to try the model" about="See its answer. The image is not stored." onPick={pick}>
        <PickButton size="xs" onPick={pick}>
          Choose an image
        </PickButton>
      </DropZone>
      {subject && <Inspected key={JSON.stringify(subject)} model={model} subject={subject} />}
    </Stack>
  );
}

function Inspected({ model, subject }: { model: string; subject: Subject }) {
  const [label, setLabel] = useState<string>();
  const inspection = useQuery({
    queryKey: ["inspection", model, subject, label],
    queryFn: async () => {
      const image = "file" in subject ? subject.file : await (await fetch(subject.src)).blob();
      const params = { query: { model, name: subject.name, label } };
      return answer(api.POST("/api/models/inspection", { params, ...asBytes(image) }));
    },
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={inspection} height={320}>
      {(found) => (
        <>
          {found.unfamiliar && (
            <Note tone="paused">
              This image is unlike those that the model was trained on. Do not trust the answer.
            </Note>
          )}
          <Panel title="What the model says" about={found.path}>
            <Tiles fit width={320}>
              <Views of={found} />
              <Stack gap="xs">
                {found.outputs.map((output) => {
                  const isExplained = output.name === found.grad_cam?.label;
                  const shown = <Output of={output} strong={isExplained} />;
                  return found.grad_cam ? (
                    <UnstyledButton key={output.name} aria-pressed={isExplained} onClick={() => setLabel(output.name)}>
                      {shown}
                    </UnstyledButton>
                  ) : (
                    <div key={output.name}>{shown}</div>
                  );
                })}
                {found.grad_cam && found.outputs.length > 1 && (
                  <Text size="xs" c="dimmed">
                    Choose one to see what speaks for it.
                  </Text>
                )}
              </Stack>
            </Tiles>
          </Panel>
          {found.layers.length > 0 && <Layers layers={found.layers} />}
        </>
      )}
    </Loaded>
  );
}

function Views({ of }: { of: Schemas["Inspection"] }) {
  // A mask or boxes are drawn on the image, and need all the room.
  if (!of.layers.length)
    return (
      <div>
        {of.legend && <ClassLegend entries={of.legend} />}
        <Picture src={pngAddress(of.picture)} alt="The model's answer" wide />
      </div>
    );
  const views = [{ png: of.picture, caption: "As the model sees it" }];
  if (of.grad_cam) views.push({ png: of.grad_cam.picture, caption: `Grad-CAM for ${of.grad_cam.label}` });
  return (
    <SimpleGrid cols={2} spacing="xs">
      {views.map(({ png, caption }) => (
        <div key={caption}>
          <Picture src={pngAddress(png)} alt={caption} />
          <Text size="xs" c="dimmed" mt={4} aria-hidden>
            {caption}
          </Text>
        </div>
      ))}
    </SimpleGrid>
  );
}
