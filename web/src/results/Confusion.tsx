import { Modal, Text } from "@mantine/core";
import type { CSSProperties } from "react";
import type { Schemas } from "../api/client";
import { Loaded, Panel } from "../components/layout";
import { ImageGrid, type Shown, type Split, useGallery } from "../datasets/images";
import { count, sum } from "../lib/format";
import { useAddress } from "../lib/hooks";

interface Props {
  of: Schemas["Evaluation"];
  dataset: string;
  split: Split;
  onChoose: (image: Shown) => void;
}

const MOST_CLASSES = 30;
const MOST_IMAGES = 120;

/** Of many classes, those in the most mistakes, in their own order. */
function shownClasses({ classes, confusion }: Props["of"]) {
  const mistakes = classes.map(
    (_, place) =>
      sum(confusion[place] ?? []) + sum(confusion.map((row) => row[place] ?? 0)) - 2 * (confusion[place]?.[place] ?? 0),
  );
  return [...classes.keys()]
    .sort((a, b) => (mistakes[b] ?? 0) - (mistakes[a] ?? 0))
    .slice(0, MOST_CLASSES)
    .sort((a, b) => a - b);
}

export function Confusion(props: Props) {
  const { classes, confusion, cells } = props.of;
  const [params, change] = useAddress();
  const places = shownClasses(props.of);
  const chosen = cells.find(({ row, column }) => `${row}-${column}` === params.get("cell"));
  const describe = (row: number, column: number) =>
    `${count(confusion[row]?.[column] ?? 0, "image")} of ${classes[row]} taken for ${classes[column]}`;
  const some =
    classes.length > MOST_CLASSES ? ` These are the ${MOST_CLASSES} most confused of ${classes.length} classes.` : "";
  return (
    <Panel
      title="Confusion matrix"
      about={`Rows are the truth, and columns the answers. Choose a cell to see its images.${some}`}
    >
      <div className="scrolls">
        <table
          style={{ "--cell": `${Math.min(72, Math.max(28, 380 / places.length))}px` } as CSSProperties}
          className="matrix"
          aria-label="Confusion matrix"
          data-long={classes.some((name) => name.length > 3) || undefined}
        >
          <thead>
            <tr>
              <td />
              {places.map((column) => (
                <th key={column} scope="col" title={classes[column]}>
                  <div>{classes[column]}</div>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {places.map((row) => {
              const total = sum(confusion[row] ?? []);
              return (
                <tr key={row}>
                  <th scope="row" title={classes[row]}>
                    <div>{classes[row]}</div>
                  </th>
                  {places.map((column) => {
                    const images = confusion[row]?.[column];
                    if (!images) return <td key={column} />;
                    // The root lets a rare mistake show, and the cap keeps the number readable.
                    const background = `color-mix(in srgb, var(--${row === column ? "finished" : "failed"}) ${8 + 34 * Math.sqrt(images / total)}%, var(--panel))`;
                    return (
                      <td key={column}>
                        <button
                          style={{ background }}
                          aria-label={describe(row, column)}
                          title={describe(row, column)}
                          onClick={() => change({ cell: `${row}-${column}` })}
                        >
                          {images}
                        </button>
                      </td>
                    );
                  })}
                </tr>
              );
            })}
          </tbody>
        </table>
      </div>
      <Modal
        opened={Boolean(chosen)}
        onClose={() => change({ cell: null })}
        size="xl"
        returnFocus
        title={chosen && describe(chosen.row, chosen.column)}
      >
        {chosen && (
          <CellImages
            {...props}
            indices={chosen.indices}
            onChoose={(image) => {
              change({ cell: null });
              props.onChoose(image);
            }}
          />
        )}
      </Modal>
    </Panel>
  );
}

function CellImages({ dataset, split, indices, onChoose }: Props & { indices: number[] }) {
  return (
    <Loaded query={useGallery(dataset, split, { index: indices.slice(0, MOST_IMAGES), limit: MOST_IMAGES })}>
      {({ images }) => (
        <>
          <Text size="xs" c="dimmed" mb="sm">
            The surest come first{indices.length > MOST_IMAGES && `, up to ${MOST_IMAGES}`}. Choose one to see what the
            model looked at.
          </Text>
          <ImageGrid
            {...{ dataset, split, onChoose }}
            images={images.map((image) => ({ ...image, caption: image.path.split("/").at(-1) }))}
          />
        </>
      )}
    </Loaded>
  );
}
