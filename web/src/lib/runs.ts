/** What can be said of runs from their views alone. */
import type { Run } from "../api/client";
import { DASH } from "./format";

// A run has these beside its spec, as they are now.
const LABELS = ["name", "project", "tags"];

/** The filter term for exactly this text, quoted as for a shell. */
export const termFor = (key: string, text: string) => `'${key}=${JSON.stringify(text).replaceAll("'", `'"'"'`)}'`;

export const isHardware = (name: string) => /^(cpu|gpu)\//.test(name);
export const byText = new Intl.Collator("en", { numeric: true }).compare;

/** Every metric of these runs, the usual headlines first. */
export function metricNames(runs: Run[]) {
  const losses = ["train/loss", "train_loss", "loss", "val/loss", "val_loss", "eval/loss"];
  const first = [...losses, ...runs.flatMap(({ score }) => [`val/${score}`, `test/${score}`])];
  const rank = (name: string) =>
    first.includes(name) ? first.indexOf(name) : first.length + Number(/^(speed|cpu|gpu)\//.test(name));
  const names = new Set(runs.flatMap((run) => Object.keys(run.summary)));
  return [...names].sort((a, b) => rank(a) - rank(b) || byText(a, b));
}

export const headlines = (runs: Run[], most: number) =>
  metricNames(runs)
    .filter((name) => !isHardware(name))
    .slice(0, most);

/** A spec by its dotted keys. */
export function settings(spec: object, prefix = ""): Map<string, unknown> {
  const isSection = (value: unknown): value is object =>
    value instanceof Object && !Array.isArray(value) && Object.keys(value).length > 0;
  return new Map(
    Object.entries(spec).flatMap(([key, value]: [string, unknown]): [string, unknown][] =>
      isSection(value) ? [...settings(value, `${prefix}${key}.`)] : [[prefix + key, value]],
    ),
  );
}

export function setting(value: unknown): string {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? DASH);
  return text === "{}" ? "none" : text;
}

/** The spec keys of these runs, those on which they disagree, and those that best tell them apart. */
export function specKeys(runs: Run[]) {
  const specs = runs.map((run) => settings(run.spec));
  const all = [...new Set(specs.flatMap((spec) => [...spec.keys()]))].filter((key) => !LABELS.includes(key));
  // How many different values the runs that have a key give it.
  const variety = (key: string) =>
    new Set(specs.filter((spec) => spec.has(key)).map((spec) => setting(spec.get(key)))).size;
  const telling = all
    .map((key) => ({ key, values: variety(key) }))
    .filter(({ values }) => values > 1)
    .sort((a, b) => b.values - a.values);
  return {
    all,
    telling: telling.map(({ key }) => key),
    differing: all.filter((key) => new Set(specs.map((spec) => setting(spec.get(key)))).size > 1),
  };
}

export const elapsed = (run: Run, now: number) =>
  run.started == null || (run.ended == null && run.state !== "running") ? null : (run.ended ?? now) - run.started;
