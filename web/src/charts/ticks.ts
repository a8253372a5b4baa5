import { number } from "../lib/format";

/** Round values from `low` to `high`, with as many digits as tell them apart. */
export function ticksOf(low: number, high: number) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * ([1, 2, 5].find((factor) => (high - low) / (power * factor) <= 6) ?? 10);
  const first = Math.ceil(low / step);
  const digits = Math.min(15, 3 + Math.ceil(Math.log10(Math.max(-low, high) / step)));
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, place) => (first + place) * step);
  return { ticks, text: (value: number) => number(value, digits) };
}

/** uPlot's own crowd at the top of each decade, and never end when the range is very wide. */
export function logTicks(low: number, high: number) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Math.log10(high / low);
  const within = decades < 1 ? [1, 1.5, 2, 3, 5, 7] : decades < 2.5 ? [1, 2, 5] : [1];
  const splits = [];
  for (let power = first; power <= last; power += Math.ceil((last - first) / 6) || 1) {
    splits.push(...within.map((factor) => factor * 10 ** power));
  }
  const inside = splits.filter((split) => split >= low && split <= high);
  return inside.length > 1 ? inside : [low, high];
}
