import { skipToken, useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { useJob } from "../api/queries";
import type { Split } from "../datasets/images";

/** Where the result exists, the server answers with a job that has finished. */
export function useEvaluation(model: string, split: Split | null) {
  const started = useQuery({
    queryKey: ["evaluating", model, split],
    queryFn: async ({ client }) => {
      const job = await answer(api.POST("/api/models/evaluations", { body: { model, split } }));
      // It has come with its result, so neither is asked for again.
      if (job.state === "finished") {
        client.setQueryData(["job", job.id], job);
        client.setQueryData(["evaluation", job.id], job.result);
      }
      return job.id;
    },
    gcTime: 0,
  });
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
