/** One metric's lines from the server: one for each run, or a mean with its band for each group. */
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { answer, api, type Run } from "../api/client";
import { count, sum } from "../lib/format";
import { colorAt } from "./colors";
import type { Line } from "./shapes";
import { smooth } from "./smoothing";

export type Axis = "step" | "epoch" | "time";

/** Runs that are drawn as their mean. `place` gives the colour. */
export interface RunGroup {
  label: string;
  place: number;
  ids: string[];
}

interface View {
  name: string;
  axis: Axis;
  start?: number;
  end?: number;
  points: number;
}

interface Options {
  smoothing: number;
  enabled: boolean;
  pace?: number;
}

export function useRunLines(runs: Run[], view: View, { smoothing, enabled, pace }: Options) {
  const asked = { run: runs.map((run) => run.id), ...view };
  const query = useQuery({
    queryKey: ["curves", asked],
    queryFn: () => answer(api.GET("/api/curves", { params: { query: asked } })),
    meta: { follows: runs.map((run) => `run ${run.id}` as const), pace },
    placeholderData: keepPreviousData,
    enabled,
  });
  // As text, so that the lines are not made anew each time that a run's progress changes.
  const names = JSON.stringify(runs.map((run) => [run.id, run.name]));
  const lines = useMemo(() => {
    const known = JSON.parse(names) as [string, string][];
    return (query.data ?? []).map(({ run, x, value, mean }): Line => {
      const place = known.findIndex(([id]) => id === run);
      const raw = value.map(Number);
      const drawn = smoothing ? { y: smooth(mean?.map(Number) ?? raw, smoothing), raw } : { y: raw };
      return { label: known[place]?.[1] ?? run, color: colorAt(place), x, ...drawn };
    });
  }, [query.data, names, smoothing]);
  const points = sum((query.data ?? []).map((curve) => curve.points));
  return { query, lines, notes: [], about: `${count(points, "point")} of ${count(lines.length, "run")}` };
}

/** The runs of a group have finished, so their curves are not followed. */
export function useGroupLines(groups: RunGroup[], view: View, { smoothing, enabled }: Options) {
  const query = useQuery({
    queryKey: ["bands", groups, view],
    queryFn: async () => {
      const asked = { group: groups.map(({ ids }) => ids.join()), ...view };
      const bands = await answer(api.GET("/api/bands", { params: { query: asked } }));
      return groups.flatMap((group, at) => (bands[at]?.runs ? { ...group, ...bands[at] } : []));
    },
    placeholderData: keepPreviousData,
    enabled,
  });
  const lines = useMemo(() => {
    const drawn = (values: unknown[]) => (smoothing ? smooth(values.map(Number), smoothing) : values.map(Number));
    return (query.data ?? []).map(({ label, place, runs, x, mean, std }): Line => ({
      label: `${label} (n=${runs})`,
      color: colorAt(place),
      x,
      y: drawn(mean),
      spread: std ? drawn(std) : undefined,
    }));
  }, [query.data, smoothing]);
  const notes = [
    query.data?.some((band) => band.is_cut && band.x.length) && "A mean ends where its shortest run does.",
    query.data?.some((band) => !band.x.length) && `Some groups' runs have no ${view.axis} in common.`,
    query.data?.some((band) => band.runs < band.ids.length) && "Some runs lack this metric, and are not in the mean.",
  ];
  return { query, lines, notes, about: `the mean and spread of ${count(lines.length, "group")}` };
}
