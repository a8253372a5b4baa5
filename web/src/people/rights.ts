/** What to offer whoever is signed in. The server says, by the checks that it would make. */
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, type Schemas } from "../api/client";
import type { Topic } from "../api/live";
import type { operations } from "../generated/api";

type Listing = operations["list_actions"];
export type Action = Listing["responses"][200]["content"]["application/json"][string][number];

// A dataset cannot be deleted while a run or a job reads it.
const FOLLOWS: Record<"dataset" | "sweep" | "job", Topic[]> = {
  dataset: ["datasets", "runs", "jobs"],
  sweep: ["sweeps"],
  job: [],
};

export const useMe = () =>
  useQuery({ queryKey: ["me"], queryFn: () => answer(api.GET("/api/me")), meta: { follows: [] } });

export function useRights() {
  const me: Partial<Schemas["Me"]> = useMe().data ?? {};
  const { is_admin: isAdmin = false, trains = false, runs_code: runsCode = false } = me;
  return { isAdmin, trains, runsCode, controls: ({ user }: { user: string }) => isAdmin || user === me.name };
}

/** `may("pause")` for one thing, and `may("pause", id)` among several. Nothing is offered until the server has said. */
export function useActions(kind: Listing["parameters"]["path"]["kind"], ids: string | string[]) {
  const id = [ids].flat();
  const { data, isPending } = useQuery({
    queryKey: ["actions", kind, id],
    queryFn: () => answer(api.GET("/api/actions/{kind}", { params: { path: { kind }, query: { id } } })),
    meta: { follows: kind === "run" ? id.map((each) => `run ${each}` as const) : FOLLOWS[kind] },
    enabled: id.length > 0,
    placeholderData: keepPreviousData,
  });
  return { may: (action: Action, of = id[0] ?? "") => data?.[of]?.includes(action) ?? false, isPending };
}
