/** Each kind of result block, drawn once for every task. */
import { Button, Progress } from "@mantine/core";
import { useState } from "react";
import type { Schemas } from "../api/client";
import { colorAt } from "../charts/colors";
import { Swatch } from "../charts/Legend";
import { Figures, Panel, Row, Rows } from "../components/layout";
import type { Source } from "../datasets/images";
import { sum, whole } from "../lib/format";
import { Gallery } from "./Gallery";
import { Lines } from "./Lines";
import { Matrix } from "./Matrix";
import { Plot } from "./Plot";
import { Thresholds } from "./Thresholds";

export type Block = Schemas["Evaluation"]["blocks"][number];

const FIRST_ROWS = 1000;

function isWide(block: Block) {
  if (block.kind === "table") return block.columns.length > 5;
  return block.kind === "matrix" ? block.names.length > 15 : ["figures", "gallery"].includes(block.kind);
}

/** Without a `source`, as when the dataset has been deleted, inputs are named but not shown. */
export function Blocks({ of, source }: { of: Block[]; source?: Source }) {
  return (
    <div className="blocks">
      {of.map((block, place) => (
        <div key={place} data-wide={isWide(block) || undefined}>
          {draw(block, source)}
        </div>
      ))}
    </div>
  );
}

function draw(block: Block, source?: Source) {
  switch (block.kind) {
    case "figures":
      return (
        <Panel>
          <Figures of={block.figures.map(({ label, value, note }) => [label, value, note])} />
        </Panel>
      );
    case "table":
      return <Table {...block} />;
    case "matrix":
      return <Matrix block={block} source={source} />;
    case "plot":
      return <Plot block={block} source={source} />;
    case "curves":
      return <Lines {...block} />;
    case "thresholds":
      return <Thresholds {...block} />;
    case "gallery":
      return <Gallery block={block} source={source} />;
  }
}

const clipped = (name?: string) => (
  <div className="clip" title={name}>
    {name}
  </div>
);

const wrapped = (text: string) => <div className="wraps">{text}</div>;

function Table({ title, about, columns: [first, ...columns], rows, bars }: Schemas["TableBlock"]) {
  const [shown, setShown] = useState(FIRST_ROWS);
  const longest = bars?.reduce((most, parts) => Math.max(most, sum(parts)), 1) ?? 1;
  const bar = (parts: number[] = []) => (
    <Progress.Root w="min(12vw, 320px)" size={8} aria-hidden>
      {parts.map((part, place) => (
        <Progress.Section key={place} value={(100 * part) / longest} color={colorAt(place)} />
      ))}
    </Progress.Root>
  );
  const head = columns.map((name, place) => (
    <>
      {bars && <Swatch place={place} />} {name}
    </>
  ));
  const more = rows.length > shown && (
    <Button size="compact-xs" variant="default" onClick={() => setShown(Infinity)}>
      Show all {whole(rows.length)}
    </Button>
  );
  return (
    <Panel flush title={title} about={about} actions={more}>
      <Rows label={title} head={[first, ...(bars ? ["share"] : []), ...head]} height={520}>
        {rows.slice(0, shown).map(([name, ...cells], place) => (
          <Row
            key={place}
            cells={
              columns.length > 1 || bars
                ? [clipped(name), ...(bars ? [bar(bars[place])] : []), ...cells]
                : [name ?? "", ...cells].map(wrapped)
            }
          />
        ))}
      </Rows>
    </Panel>
  );
}
