import { number } from "../lib/format";
import { byText, setting } from "../lib/runs";

/** Places run from 0 at the foot of an axis to 1 at its top. */
export interface Scale {
  place: (value: unknown) => number | null;
  ticks: { place: number; label: string }[];
  /** The place of each value, unless they are numbers on a continuous axis. */
  choices?: number[];
}

const MOST_TICKS = 10;
const WIDE_RATIO = 50;

export const shown = (value: unknown) => (typeof value === "number" ? number(value) : setting(value));

/** A few choices are spread evenly. Other numbers are in proportion, or by their logarithm when far apart. */
export function scaleOf(values: unknown[], isChoice: boolean, format: (value: number) => string = number): Scale {
  const known = [...new Set(values.filter((value) => value != null))];
  const numbers = known.filter((value): value is number => typeof value === "number").sort((a, b) => a - b);
  const [low = 0, high = 0] = [numbers[0], numbers.at(-1)];
  const isNumeric = numbers.length === known.length;
  if (isNumeric && low < high && !(isChoice && known.length <= MOST_TICKS)) {
    const [bend, unbend] = low > 0 && high / low >= WIDE_RATIO ? [Math.log, Math.exp] : [Number, Number];
    const span = bend(high) - bend(low);
    return {
      place: (value) => (typeof value === "number" ? (bend(value) - bend(low)) / span : null),
      ticks: [0, 0.25, 0.5, 0.75, 1].map((place) => ({
        place,
        label: format(Number(unbend(bend(low) + place * span).toPrecision(3))),
      })),
    };
  }
  const texts = isNumeric ? numbers.map(setting) : [...new Set(known.map(setting))].sort(byText);
  const at = (rank: number) => (texts.length > 1 ? rank / (texts.length - 1) : 0.5);
  return {
    place: (value) => (value == null ? null : at(texts.indexOf(setting(value)))),
    choices: texts.map((_, rank) => at(rank)),
    ticks: texts
      .map((text, rank) => ({ place: at(rank), label: isNumeric ? format(Number(text)) : text }))
      .filter((_, rank) => rank % Math.ceil(texts.length / MOST_TICKS) === 0),
  };
}
