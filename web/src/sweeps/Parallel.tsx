import { useElementSize } from "@mantine/hooks";
import type { Schemas } from "../api/client";
import { count, metric, sum } from "../lib/format";
import { Brush, type Stretch } from "./Brush";
import { type Scale, scaleOf } from "./scales";

type Sweep = Schemas["SweepDetail"];
type Member = Schemas["MemberView"];

export interface Axis extends Scale {
  title: string;
  of: (member: Member) => number | null;
}

/** By an axis's title, the stretch of it that is chosen. */
export type Brushes = Record<string, Stretch | undefined>;

const [HEIGHT, FOOT, LINE] = [270, 14, 14];
const [LETTER_WIDTH, TICK_INDENT, LEAST_ROOM] = [7, 10, 16];
const LONGEST_LABEL = 16;

const shortened = (label: string) => (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label);
const widthOf = (texts: string[]) => LETTER_WIDTH * Math.max(0, ...texts.map((text) => text.length));
/** A long key is broken after its dots and underscores. */
const linesOf = (title: string) => title.match(/.{1,13}(?:[._/]|$)|.{1,14}/g) ?? [];

/** Each axis gets the room that its labels need, and an equal share of what is left. */
function layOut(axes: Axis[], room: number) {
  const needs = axes.map(({ title, ticks }, column) => {
    const half = Math.max(LEAST_ROOM, widthOf(linesOf(title)) / 2);
    const labelled = Math.max(half, TICK_INDENT + widthOf(ticks.map(({ label }) => shortened(label))));
    return column === axes.length - 1 ? [half, labelled] : [labelled, half];
  });
  const least = sum(needs.flat());
  const spare = Math.max(0, room - least) / Math.max(1, axes.length - 1);
  const x = (column: number) => sum(needs.flat().slice(0, 2 * column + 1)) + column * spare;
  return {
    x,
    width: Math.max(room, least),
    top: 18 + LINE * Math.max(...axes.map(({ title }) => linesOf(title).length)),
  };
}

export const sweptKeys = (sweep: Sweep) => [...new Set(sweep.members.flatMap(({ values }) => Object.keys(values)))];

export function axesOf(sweep: Sweep): Axis[] {
  const axis = (title: string, read: (member: Member) => unknown, isChoice: boolean) => {
    const scale = scaleOf(sweep.members.map(read), isChoice, (value) => metric(title, value));
    return { ...scale, title, of: (member: Member) => scale.place(read(member)) };
  };
  return [
    ...sweptKeys(sweep).map((key) => axis(key, ({ values }) => values[key], true)),
    // A run that failed has no place among the scores, however good it was until then.
    axis(sweep.metric ?? "score", ({ score, state }) => (state === "failed" ? null : score), false),
  ];
}

export const passes = (member: Member, axes: Axis[], brushes: Brushes) =>
  axes.every((axis) => {
    const [brush, place] = [brushes[axis.title], axis.of(member)];
    return !brush || (place !== null && place >= Math.min(...brush) && place <= Math.max(...brush));
  });

/** A line for each run, across its settings to its score. The table beside it holds the same for a screen reader. */
export function Parallel({
  sweep,
  axes,
  brushes,
  onBrush,
}: {
  sweep: Sweep;
  axes: Axis[];
  brushes: Brushes;
  onBrush: (brushes: Brushes) => void;
}) {
  const { ref, width: room } = useElementSize<HTMLDivElement>();
  const { x, width, top } = layOut(axes, Math.floor(room));
  const y = (place: number) => HEIGHT * (1 - place);

  const merit = (member: Member) => {
    const place = axes.at(-1)?.of(member) ?? null;
    return place === null ? -1 : sweep.goal === "min" ? 1 - place : place;
  };
  const pathOf = (member: Member) =>
    axes
      .flatMap((axis, column) =>
        [axis.of(member)].flatMap((place) => (place === null ? [] : { x: x(column), y: y(place) })),
      )
      .map((to, at, points) => {
        const last = points[at - 1];
        return last
          ? `C${(last.x + to.x) / 2} ${last.y} ${(last.x + to.x) / 2} ${to.y} ${to.x} ${to.y}`
          : `M${to.x} ${to.y}`;
      })
      .join("");

  return (
    <div ref={ref} className="scrolls">
      <svg
        className="parallel"
        width={width}
        height={top + HEIGHT + FOOT}
        viewBox={`0 ${-top} ${width} ${top + HEIGHT + FOOT}`}
      >
        <g role="img" aria-label={`Parallel coordinates of ${count(sweep.members.length, "run")}`}>
          {sweep.members
            .toSorted((a, b) => merit(a) - merit(b))
            .map((member) => (
              <path
                key={member.run}
                d={pathOf(member)}
                strokeWidth={member.run === sweep.best ? 3 : 1.5}
                opacity={passes(member, axes, brushes) ? 0.85 : 0.08}
                stroke={
                  merit(member) < 0 ? "#9aa0ab" : `color-mix(in oklab, #f26a0f ${100 * merit(member) ** 2}%, #3b82f6)`
                }
              >
                <title>{`Run ${member.number}`}</title>
              </path>
            ))}
        </g>
        {axes.map((axis, column) => {
          const { title, ticks } = axis;
          const isLast = column === axes.length - 1;
          return (
            <g key={title} transform={`translate(${x(column)})`}>
              {linesOf(title).map((line, at, { length }) => (
                <text key={at} y={-18 - LINE * (length - 1 - at)} textAnchor="middle" fontWeight={600}>
                  {line}
                </text>
              ))}
              <line y1={y(0)} y2={y(1)} />
              {ticks.map(({ place, label }) => (
                <text
                  key={place}
                  x={isLast ? TICK_INDENT : -TICK_INDENT}
                  y={y(place) + 4}
                  textAnchor={isLast ? "start" : "end"}
                >
                  {shortened(label)}
                </text>
              ))}
              <Brush
                title={title}
                scale={axis}
                height={HEIGHT}
                value={brushes[title]}
                onChange={(stretch) => onBrush({ ...brushes, [title]: stretch })}
              />
            </g>
          );
        })}
      </svg>
    </div>
  );
}
