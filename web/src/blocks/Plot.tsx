import { clamp, useElementSize } from "@mantine/hooks";
import { type KeyboardEvent, type MouseEvent, useState } from "react";
import type { Schemas } from "../api/client";
import { ticksOf } from "../charts/ticks";
import { Panel } from "../components/layout";
import { Captions, ImagesDialog, type Source } from "../datasets/images";
import { announce } from "../lib/announce";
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
  const [current, setCurrent] = useState<number | null>(null);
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

  const describe = (place: number) => `${y_label} ${values(place).join(`, ${x_label} `)}`;
  const marked = current === null ? undefined : points[current];

  // Points hide each other, so all that are near are taken.
  const choose = (left: number, top: number) => {
    const distance = ({ cx, cy }: (typeof points)[number]) => Math.hypot(cx - left, cy - top);
    const near = points.filter((point) => distance(point) <= REACH).sort((a, b) => distance(a) - distance(b));
    setChosen(near.map(({ place }) => place));
  };
  const click = ({ clientX, clientY, currentTarget }: MouseEvent) => {
    const { left, top } = currentTarget.getBoundingClientRect();
    choose(clientX - left - indent, clientY - top - MARGIN.other);
  };
  const steer = (event: KeyboardEvent) => {
    const axis = ["ArrowUp", "ArrowDown"].includes(event.key) ? y : x;
    const order = [...axis.keys()].sort((a, b) => (axis[a] ?? 0) - (axis[b] ?? 0));
    const stride = Math.ceil(order.length / 10);
    const steps = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1, PageUp: stride, PageDown: -stride };
    const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
    if (step && !event.altKey) {
      const next = order[clamp(order.indexOf(current ?? -1) + step, 0, order.length - 1)] ?? 0;
      setCurrent(next);
      announce(describe(next));
    } else if (marked && ["Enter", " "].includes(event.key)) choose(marked.cx, marked.cy);
    else return;
    event.preventDefault();
  };

  return (
    <Panel title={title} about={block.about + (source ? ` Choose a point to see its ${source.input ?? "image"}.` : "")}>
      <div
        ref={ref}
        role="img"
        aria-label={title}
        tabIndex={0}
        data-keys={marked ? describe(marked.place) : "Arrows go from point to point, and Enter chooses one"}
        onKeyDown={steer}
      >
        <svg
          className="plot"
          width={indent + side + MARGIN.other}
          height={MARGIN.other + side + MARGIN.bottom}
          style={{ maxWidth: "100%" }}
          onClick={click}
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
                <title>{describe(place)}</title>
              </circle>
            ))}
            {marked && <circle className="marked" cx={marked.cx} cy={marked.cy} r={6} />}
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
