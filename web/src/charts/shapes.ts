/** What lines and bands cover, for the screen and for a saved figure alike. */

export type Range = [number, number];
export type Point = [x: number, y: number];

export interface Line {
  label: string;
  color: string;
  x: number[];
  y: number[];
  /** Drawn faintly behind `y`, when that is smoothed. */
  raw?: number[];
  /** The band reaches this far to each side of `y`. */
  spread?: number[];
}

export const BAND_OPACITY = 0.18;

/** The places of each stretch of neighbours that pass. */
export function stretches(length: number, passes: (at: number) => boolean) {
  const found: number[][] = [];
  for (let at = 0; at < length; at++) {
    if (!passes(at)) continue;
    if (found.at(-1)?.at(-1) === at - 1) found.at(-1)?.push(at);
    else found.push([at]);
  }
  return found;
}

/** The outline of each unbroken part of a line's band. It stops at `floor`, since a log scale has no zero. */
export function outlines({ x, y, spread }: Line, floor: number): Point[][] {
  const edge = (at: number, side: number) => (y[at] ?? NaN) + side * (spread?.[at] ?? NaN);
  return stretches(spread ? x.length : 0, (at) => Number.isFinite(edge(at, 1))).map((places) => [
    ...places.map((at): Point => [x[at] ?? NaN, Math.max(floor, edge(at, 1))]),
    ...places.toReversed().map((at): Point => [x[at] ?? NaN, Math.max(floor, edge(at, -1))]),
  ]);
}

/** The lowest and highest value that is drawn within `range`, with the points just beyond it. */
export function extent(lines: Line[], log: boolean, range?: Range | null): Range | null {
  const [start, end] = range ?? [-Infinity, Infinity];
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y, raw, spread } of lines) {
    y.forEach((value, at) => {
      if ((x[at + 1] ?? x[at] ?? NaN) < start || (x[at - 1] ?? x[at] ?? NaN) > end) return;
      const reach = spread?.[at] ?? 0;
      for (const each of [value, value - reach, value + reach, raw?.[at] ?? value]) {
        if (Number.isFinite(each) && (!log || each > 0)) [low, high] = [Math.min(low, each), Math.max(high, each)];
      }
    });
  }
  return low <= high ? [low, high] : null;
}

/** Whether a log scale can show these lines, and what it would hide. */
export function logScale(lines: Line[]): { fits: boolean; note?: string } {
  const values = lines.flatMap((line) => line.raw ?? line.y).filter(Number.isFinite);
  if (values.some((value) => value < 0)) return { fits: false, note: "Linear scale: some values are negative." };
  if (!values.includes(0)) return { fits: true };
  return lines.some((line) => line.y.includes(0) && !line.y.some((value) => value > 0))
    ? { fits: false, note: "Linear scale: a curve is all zero." }
    : { fits: true, note: "Zeros are left out of the log scale." };
}
