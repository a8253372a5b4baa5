/** uPlot's options and data for a set of lines. */
import uPlot from "uplot";
import { BAND_OPACITY, type Line, outlines, type Range } from "./shapes";
import { logTicks } from "./ticks";

export interface Look {
  log?: boolean;
  inSeconds?: boolean;
  inBytes?: boolean;
  /** `x` is in seconds since 1970. */
  clock?: boolean;
  /** NaN stands for a reading that was not taken, so it gets no mark, which would look like a full load. */
  hasUnknowns?: boolean;
  /** The values' axis runs from zero to at least this. */
  ceiling?: number;
  formatX: (x: number) => string;
  formatY: (y: number) => string;
}

const FONT = "11px 'Inter Variable', system-ui, sans-serif";
const FEW_POINTS = 40;
const DENSE_POINTS = 400;
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const TIME_STEPS = [
  0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800,
];

export function tableOf(lines: Line[], log: boolean): uPlot.AlignedData {
  // uPlot leaves a gap at null and goes on over undefined. Gaps at single points could leave no line at all.
  const drawable = (values: number[]) =>
    values.map((y, at) => {
      if (Number.isFinite(y)) return !log || y > 0 ? y : null;
      return Number.isFinite(values[at - 1]) && Number.isFinite(values[at + 1]) ? undefined : null;
    });
  const faint = lines.flatMap((line) => (line.raw ? [[line.x, drawable(line.raw)]] : []));
  const tables = [...faint, ...lines.map((line) => [line.x, drawable(line.y)])] as uPlot.AlignedData[];
  return tables.length ? uPlot.join(tables) : [[]];
}

/** What lines cannot show: a mark at the top for each value that is not finite, and a dot for one between two such. */
export function drawMarks(plot: uPlot, lines: Line[], { hasUnknowns }: Look) {
  const { ctx: pen, bbox: box } = plot;
  const size = 3.5 * uPlot.pxRatio;
  pen.save();
  for (const { x, y, raw, color } of lines) {
    const values = raw ?? y;
    pen.fillStyle = color;
    pen.beginPath();
    values.forEach((value, at) => {
      const isAlone = !Number.isFinite(values[at - 1]) && !Number.isFinite(values[at + 1]) && values.length > 1;
      if (Number.isFinite(value) && !isAlone) return;
      const left = plot.valToPos(x[at] ?? NaN, "x", true);
      if (left < box.left - 1 || left > box.left + box.width + 1) return;
      if (Number.isFinite(value)) {
        const top = plot.valToPos(value, "y", true);
        pen.moveTo(left, top);
        pen.arc(left, top, size / 2, 0, 2 * Math.PI);
      } else if (!hasUnknowns) {
        pen.moveTo(left - size, 0);
        pen.lineTo(left + size, 0);
        pen.lineTo(left, 2 * size);
      }
    });
    pen.fill();
  }
  pen.restore();
}

/** Behind the lines. A band of one point is a bar. */
export function drawBands(plot: uPlot, lines: Line[]) {
  const { ctx: pen, bbox: box } = plot;
  pen.save();
  pen.beginPath();
  pen.rect(box.left, box.top, box.width, box.height);
  pen.clip();
  pen.globalAlpha = BAND_OPACITY;
  pen.lineWidth = 8 * uPlot.pxRatio;
  for (const line of lines) {
    pen.fillStyle = pen.strokeStyle = line.color;
    for (const outline of outlines(line, plot.scales.y?.min ?? -Infinity)) {
      pen.beginPath();
      for (const [x, y] of outline) pen.lineTo(plot.valToPos(x, "x", true), plot.valToPos(y, "y", true));
      if (outline.length > 2) pen.fill();
      else pen.stroke();
    }
  }
  pen.restore();
}

export function seriesOf(lines: Line[]): uPlot.Series[] {
  const faint = lines
    .filter((line) => line.raw)
    .map(({ color }) => ({ stroke: color, width: 1, alpha: 0.2, points: { show: false } }));
  const strong = lines.map(({ color, x, raw }) => ({
    stroke: color,
    // A jagged line that is wider than a pixel costs many times more to draw, and turns into a blot.
    width: lines.length > 12 || (x.length > DENSE_POINTS && !raw) ? 1 : 1.6,
    points: { show: x.length <= FEW_POINTS / lines.length + 1, size: 5, fill: color },
  }));
  return [{}, ...faint, ...strong];
}

export function axesOf(look: () => Look, isDark: boolean): uPlot.Axis[] {
  const shared = { font: FONT, stroke: isDark ? "#9fa4ad" : "#5f6672", ticks: { show: false } };
  const labels = (format: "formatX" | "formatY") => (_: uPlot, splits: (number | null)[]) =>
    splits.map((split) => (split === null ? "" : look()[format](split)));
  return [
    {
      ...shared,
      size: 28,
      space: 60,
      grid: { show: false },
      values: labels("formatX"),
      ...(look().inSeconds && { incrs: TIME_STEPS }),
    },
    {
      ...shared,
      space: 36,
      size: (_, texts: string[] | null) => 16 + 6.4 * Math.max(3, ...(texts ?? []).map((text) => text.length)),
      grid: { stroke: isDark ? "#272a30" : "#eeeff2", width: 1 },
      values: labels("formatY"),
      ...(look().inBytes && { incrs: BYTE_STEPS }),
      ...(look().log && { splits: (_, __, low, high) => logTicks(low, high), filter: (_, splits) => splits }),
    },
  ];
}

export function valueRange({ log, ceiling }: Look, drawn: Range | null): Range {
  if (!drawn) return log ? [1, 10] : [0, ceiling ?? 1];
  const [low, high] = drawn;
  if (log) return [low / 1.1, high * 1.1];
  if (ceiling !== undefined) return [0, Math.max(ceiling, high)];
  const [bottom, top] = uPlot.rangeNum(low, high, 0.08, true) as Range;
  // The axis of a share, such as an accuracy of 100%, must not go on above it.
  return [bottom, high <= 1 ? Math.min(top, 1) : top];
}

/** The place of the point nearest to `x`, or -1 when the line does not reach within `slack` of it. */
export function nearest(line: Line, x: number, slack: number) {
  const after = line.x.findIndex((each) => each >= x);
  const gap = (at: number) => Math.abs((line.x[at] ?? Infinity) - x);
  if (after > 0) return gap(after) < gap(after - 1) ? after : after - 1;
  const end = after === 0 ? 0 : line.x.length - 1;
  return gap(end) <= slack ? end : -1;
}
