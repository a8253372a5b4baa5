import { skipToken, useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { useJob } from "../api/queries";
import type { Split } from "../datasets/images";

// The server keeps a result for a day.
const REUSED_MS = 20 * 3600_000;
const STORE = "evaluations";

type Remembered = Record<string, { job: string; until: number }>;

function remembered(): Remembered {
  const stored = JSON.parse(localStorage.getItem(STORE) ?? "{}") as Remembered;
  return Object.fromEntries(Object.entries(stored).filter(([, { until }]) => until > Date.now()));
}

/** A checkpoint never changes, so the job that this browser started for it before still holds. */
async function jobFor(model: string, split: Split | null) {
  const key = `${model} ${split}`;
  const job = remembered()[key]?.job;
  const known = job && (await api.GET("/api/jobs/{job}", { params: { path: { job } } })).data;
  if (known && known.state !== "failed") return known.id;
  const { id } = await answer(api.POST("/api/models/evaluations", { body: { model, split } }));
  localStorage.setItem(STORE, JSON.stringify({ ...remembered(), [key]: { job: id, until: Date.now() + REUSED_MS } }));
  return id;
}

export function useEvaluation(model: string, split: Split | null) {
  const started = useQuery({ queryKey: ["evaluating", model, split], queryFn: () => jobFor(model, split), gcTime: 0 });
  const job = useJob(started.data).data;
  const result = useQuery({
    queryKey: ["evaluation", job?.id],
    queryFn:
      job?.state === "finished"
        ? () => answer(api.GET("/api/models/evaluations/{job}", { params: { path: { job: job.id } } }))
        : skipToken,
  });
  return { started, result, isDone: job?.state === "finished" };
}
