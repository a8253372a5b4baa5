/** The questions that several views ask. */
import { keepPreviousData, skipToken, useQuery } from "@tanstack/react-query";
import type { operations } from "../generated/api";
import { answer, api } from "./client";

type RunSearch = NonNullable<operations["search_runs"]["parameters"]["query"]>;

export const useRuns = (query: RunSearch) =>
  useQuery({
    queryKey: ["runs", query],
    queryFn: () => answer(api.GET("/api/search/runs", { params: { query } })),
    meta: { follows: query.id?.map((id) => `run ${id}` as const) ?? ["runs"], pace: 700 },
    placeholderData: keepPreviousData,
  });

/** The names of the projects, the largest first. */
export const useProjects = () =>
  useQuery({
    queryKey: ["projects"],
    queryFn: () => answer(api.GET("/api/search/groups", { params: { query: { by: "project" } } })),
    meta: { follows: ["runs"], pace: 5000 },
  }).data?.flatMap(({ value }) => (value == null ? [] : String(value))) ?? [];

export const useRun = (run: string) =>
  useQuery({
    queryKey: ["run", run],
    queryFn: () => answer(api.GET("/api/runs/{run}", { params: { path: { run } } })),
    meta: { follows: [`run ${run}`] },
  });

export const useOverview = () =>
  useQuery({
    queryKey: ["overview"],
    queryFn: () => answer(api.GET("/api/overview")),
    meta: { follows: ["runs"], pace: 700 },
    // Readings change all the time, so the stream does not announce them.
    refetchInterval: 2000,
  });

export const useDatasets = () =>
  useQuery({
    queryKey: ["datasets"],
    queryFn: () => answer(api.GET("/api/datasets")),
    meta: { follows: ["datasets"] },
  });

export const useJob = (job: string | null | undefined) =>
  useQuery({
    queryKey: ["job", job],
    queryFn: job ? () => answer(api.GET("/api/jobs/{job}", { params: { path: { job } } })) : skipToken,
    // Someone is waiting for its end, and the answer is small until then.
    meta: { follows: [`job ${job}`], pace: 0 },
  });
