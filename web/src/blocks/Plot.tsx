import { useElementSize } from "@mantine/hooks";
import { type MouseEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { ticksOf } from "../charts/ticks";
import { Panel } from "../components/layout";
import { Captions, ImagesDialog, type Source } from "../datasets/images";
import { count } from "../lib/format";

const LARGEST = 520;
const MARGIN = { bottom: 44, other: 12 };
const DIGIT_WIDTH = 7;
// How near to a point, in pixels, a click chooses it.
const REACH = 8;

/** Both axes have one scale, so that the diagonal is where the two values agree. */
export function Plot({ block, source }: { block: Schemas["PlotBlock"]; source?: Source }) {
  const { title, x, y, x_label, y_label, indices } = block;
  const { ref, width } = useElementSize();
  const [chosen, setChosen] = useState<number[]>([]);
  const [least, most] = [Math.min(...x, ...y), Math.max(...x, ...y)];
  const room = (most - least || Math.abs(most) || 1) / 25;
  const [low, high] = [least - room, most + room];
  const { ticks, text } = ticksOf(low, high);
  const tickWidth = DIGIT_WIDTH * (1 + Math.max(...ticks.map((tick) => text(tick).length)));
  const indent = tickWidth + 20;
  const side = Math.max(100, Math.min(LARGEST, width) - indent - MARGIN.other);
  const across = (value: number) => (side * (value - low)) / (high - low);
  const down = (value: number) => side - across(value);
  const labelEvery = Math.ceil((ticks.length * tickWidth) / side);
  const values = (place: number) => [y, x].map((axis) => text(axis[place] ?? NaN));
  const points = x.map((value, place) => ({ place, cx: across(value), cy: down(y[place] ?? NaN) }));

  // Points hide each other, so a click takes all that are under it.
  const choose = ({ clientX, clientY, currentTarget }: MouseEvent) => {
    const { left, top } = currentTarget.getBoundingClientRect();
    const distance = ({ cx, cy }: (typeof points)[number]) =>
      Math.hypot(cx + indent + left - clientX, cy + MARGIN.other + top - clientY);
    const near = points.filter((point) => distance(point) <= REACH).sort((a, b) => distance(a) - distance(b));
    setChosen(near.map(({ place }) => place));
  };

  return (
    <Panel title={title} about={block.about + (source ? ` Choose a point to see its ${source.input ?? "image"}.` : "")}>
      <div ref={ref} style={{ overflow: "hidden" }}>
        <svg
          className="plot"
          role="img"
          aria-label={title}
          width={indent + side + MARGIN.other}
          height={MARGIN.other + side + MARGIN.bottom}
          onClick={choose}
        >
          <g transform={`translate(${indent} ${MARGIN.other})`} textAnchor="middle">
            {ticks.map((tick, place) => (
              <g key={tick}>
                <path d={`M0 ${down(tick)}h${side}M${across(tick)} 0v${side}`} stroke="var(--line)" />
                <text x={across(tick)} y={side + 16}>
                  {place % labelEvery === 0 && text(tick)}
                </text>
                <text x={-6} y={down(tick) + 4} textAnchor="end">
                  {text(tick)}
                </text>
              </g>
            ))}
            <text x={side / 2} y={side + 36}>
              {x_label}
            </text>
            <text transform={`translate(${12 - indent} ${side / 2}) rotate(-90)`}>{y_label}</text>
            <path d={`M0 ${side}L${side} 0`} stroke="currentColor" strokeDasharray="4 4" />
            {points.map(({ place, ...centre }) => (
              <circle key={place} {...centre} r={points.length > 500 ? 2.5 : 4}>
                <title>{`${y_label} ${values(place).join(`, ${x_label} `)}`}</title>
              </circle>
            ))}
          </g>
        </svg>
      </div>
      {chosen.length > 0 && source && (
        <ImagesDialog
          source={source}
          title={`${count(chosen.length, source.input ?? "image")} at this point`}
          indices={chosen.map((place) => indices[place] ?? 0)}
          caption={(at) => <Captions names={[y_label, x_label]} values={values(chosen[at] ?? 0)} />}
          onClose={() => setChosen([])}
        />
      )}
    </Panel>
  );
}
