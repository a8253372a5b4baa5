import { type CSSProperties, type KeyboardEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { Panel } from "../components/layout";
import { ImagesDialog, type Source } from "../datasets/images";
import { count, sum } from "../lib/format";
import { useAddress } from "../lib/hooks";

interface Place {
  row: number;
  column: number;
}

/** Only cells that hold something can be chosen. Left and Right go through all of them, as one reads. */
function placeAfter(key: string, filled: Place[], from: Place) {
  const nearestIn = (row?: number) =>
    filled
      .filter((each) => each.row === row)
      .sort((a, b) => Math.abs(a.column - from.column) - Math.abs(b.column - from.column))[0];
  const moves: Record<string, Place | undefined> = {
    ArrowLeft: filled[filled.indexOf(from) - 1],
    ArrowRight: filled[filled.indexOf(from) + 1],
    ArrowUp: nearestIn(filled.findLast(({ row }) => row < from.row)?.row),
    ArrowDown: nearestIn(filled.find(({ row }) => row > from.row)?.row),
    Home: filled[0],
    End: filled.at(-1),
  };
  return key in moves ? (moves[key] ?? from) : undefined;
}

export function Matrix({ block, source }: { block: Schemas["MatrixBlock"]; source?: Source }) {
  const { title, names, counts, cells } = block;
  const [params, change] = useAddress();
  const chosen = cells.find(({ row, column }) => `${row}-${column}` === params.get("cell"));
  const filled = counts.flatMap((line, row) => line.flatMap((images, column) => (images ? { row, column } : [])));
  const [last, setLast] = useState<Place>();
  // The Tab key stops at this cell alone.
  const stop = filled.find(({ row, column }) => row === last?.row && column === last.column) ?? filled[0];
  const steer = (event: KeyboardEvent<HTMLTableSectionElement>) => {
    const next = stop && !event.altKey && placeAfter(event.key, filled, stop);
    if (!next) return;
    event.preventDefault();
    event.currentTarget.querySelectorAll("button")[filled.indexOf(next)]?.focus();
  };
  const describe = (row: number, column: number) =>
    `${count(counts[row]?.[column] ?? 0, source ? (source.input ?? "image") : "input")} of ${names[row]} taken for ${names[column]}`;
  const heading = (place: number, scope: string) => (
    <th key={place} scope={scope} title={names[place]}>
      <div>{names[place]}</div>
    </th>
  );
  const cell = (row: number, column: number, images: number, total: number) => (
    <button
      // The root lets a rare mistake show, and the cap keeps the number readable.
      style={{
        color: "inherit",
        background: `color-mix(in srgb, var(--${row === column ? "finished" : "failed"}) ${8 + 34 * Math.sqrt(images / total)}%, var(--panel))`,
      }}
      aria-label={describe(row, column)}
      title={describe(row, column)}
      disabled={!source}
      tabIndex={row === stop?.row && column === stop.column ? 0 : -1}
      onFocus={() => setLast({ row, column })}
      onClick={() => change({ cell: `${row}-${column}` })}
    >
      {images}
    </button>
  );
  return (
    <Panel title={title} about={block.about + (source ? ` Choose a cell to see its ${source.input ?? "image"}s.` : "")}>
      <div data-keys={source && "Arrows go from cell to cell, and Enter chooses one"}>
        <div className="scrolls">
          <table
            style={{ "--cell": `${Math.min(72, Math.max(28, 380 / names.length))}px` } as CSSProperties}
            className="matrix"
            aria-label={title}
            data-long={names.some((name) => name.length > 3) || undefined}
          >
            <thead>
              <tr>
                <td />
                {names.map((_, column) => heading(column, "col"))}
              </tr>
            </thead>
            <tbody onKeyDown={steer}>
              {counts.map((line, row) => (
                <tr key={row}>
                  {heading(row, "row")}
                  {line.map((images, column) => (
                    <td key={column}>{images > 0 && cell(row, column, images, sum(line))}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </div>
      {chosen && source && (
        <ImagesDialog
          source={source}
          title={`${describe(chosen.row, chosen.column)}, the surest first`}
          indices={chosen.indices}
          onClose={() => change({ cell: null })}
        />
      )}
    </Panel>
  );
}
