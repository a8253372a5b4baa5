/** What the mouse does on a chart, by keys. */
import type uPlot from "uplot";
import type { Line, Range } from "./shapes";

// A long curve is crossed in this many presses. A zoom reaches the points between them.
const STOPS = 100;

const shownRange = ({ scales: { x } }: uPlot): Range => [x?.min ?? 0, x?.max ?? 0];

function cursorAt(plot: uPlot) {
  const { left = -1 } = plot.cursor;
  return left < 0 ? undefined : plot.posToVal(left, "x");
}

/** Where a key puts the cursor, in pixels. Its height decides which of many lines are read out. */
export function cursorAfter(key: string, plot: uPlot, lines: Line[]) {
  const [start, end] = shownRange(plot);
  const xs = lines.flatMap(({ x }) => x.filter((each) => each >= start && each <= end)).sort((a, b) => a - b);
  const [here, stride] = [cursorAt(plot) ?? end, (end - start) / STOPS];
  const { clientHeight: height } = plot.over;
  const { top = -1 } = plot.cursor;
  const level = top < 0 ? height / 2 : top;
  const moves: Record<string, [number | undefined, number]> = {
    ArrowLeft: [xs.findLast((x) => x <= here - stride) ?? xs[0], level],
    ArrowRight: [xs.find((x) => x >= here + stride) ?? xs.at(-1), level],
    Home: [xs[0], level],
    End: [xs.at(-1), level],
    ArrowUp: [here, Math.max(0, level - height / 10)],
    ArrowDown: [here, Math.min(height, level + height / 10)],
  };
  const [x, next = 0] = moves[key] ?? [];
  return x === undefined ? undefined : { left: Math.max(0, plot.valToPos(x, "x")), top: next };
}

/** The range that a key asks for, or null for all of it. A zoom leaves the cursor where it is. */
export function rangeAfter(key: string, plot: uPlot, isZoomed: boolean): Range | null | undefined {
  const [start, end] = shownRange(plot);
  const [pivot, part] = [cursorAt(plot) ?? (start + end) / 2, (end - start) / 4];
  const scaled = (factor: number): Range => [pivot - factor * (pivot - start), pivot + factor * (end - pivot)];
  const moves: Record<string, Range | null> = {
    "+": scaled(0.5),
    "=": scaled(0.5),
    // There is nothing beyond all of it.
    ...(isZoomed && { "-": scaled(2), ArrowLeft: [start - part, end - part], ArrowRight: [start + part, end + part] }),
    "0": null,
  };
  return moves[key];
}
