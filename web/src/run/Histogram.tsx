import { Text } from "@mantine/core";
import { clamp } from "@mantine/hooks";
import { type KeyboardEvent, type PointerEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { colorAt } from "../charts/colors";
import { announce } from "../lib/announce";
import { count, number, sum, whole } from "../lib/format";

const [WIDTH, HEIGHT, LINE] = [300, 110, 18];

/** The line above it reads out the bin that a pointer or the keys have chosen, or else the fullest. */
export function Histogram({ name, edges, counts }: Schemas["LoggedHistogram"]) {
  const [chosen, setChosen] = useState<number | null>(null);
  const [most, width] = [Math.max(...counts), WIDTH / counts.length];
  const [low, high, total] = [number(edges[0]), number(edges.at(-1)), count(sum(counts), "value")];
  if (!(most > 0)) return <Text c="dimmed">No value was finite.</Text>;

  const within = (bin: number) => clamp(bin, 0, counts.length - 1);
  const current = within(chosen ?? counts.indexOf(most));
  const describe = (bin: number) =>
    `${whole(counts[bin] ?? 0)} from ${number(edges[bin])} to ${number(edges[bin + 1])}`;
  const point = ({ clientX, currentTarget }: PointerEvent) => {
    const box = currentTarget.getBoundingClientRect();
    setChosen(Math.floor((counts.length * (clientX - box.left)) / box.width));
  };
  const steer = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    setChosen(within(current + step));
    announce(describe(within(current + step)));
  };

  return (
    <div
      role="img"
      aria-label={`${name}: ${total} from ${low} to ${high}`}
      tabIndex={0}
      data-keys="← → bins"
      onKeyDown={steer}
    >
      <svg
        className="plot"
        viewBox={`0 ${-LINE} ${WIDTH} ${HEIGHT + 2 * LINE}`}
        style={{ maxWidth: 1.5 * WIDTH, paddingBottom: 4 }}
        onPointerDown={point}
        onPointerMove={point}
      >
        <text x={WIDTH / 2} y={-7} textAnchor="middle">
          {describe(current)}
        </text>
        <rect x={current * width} width={width} height={HEIGHT} fill="var(--line)" />
        {counts.map((amount, bin) => {
          const height = amount && Math.max(1, (HEIGHT * amount) / most);
          const fill = bin === current ? "var(--accent)" : colorAt(0);
          return <rect key={bin} x={bin * width} y={HEIGHT - height} {...{ width, height, fill }} />;
        })}
        <g transform={`translate(0 ${HEIGHT + 14})`}>
          <text>{low}</text>
          <text x={WIDTH / 2} textAnchor="middle">
            {total}
          </text>
          <text x={WIDTH} textAnchor="end">
            {high}
          </text>
        </g>
      </svg>
    </div>
  );
}
