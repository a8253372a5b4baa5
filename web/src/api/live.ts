/** Keeps what is on screen current: each query names what it follows, and is fetched again when that changes. */
import { notifications } from "@mantine/notifications";
import { MutationCache, type Query, QueryCache, QueryClient } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import type { Refusal, Schemas } from "./client";
import { listen } from "./stream";

export type Topic = "runs" | "jobs" | "datasets" | "sweeps" | `${"run" | "job"} ${string}`;

declare module "@tanstack/react-query" {
  interface Register {
    defaultError: Refusal;
    /** `pace` is the least time between two fetches, in milliseconds. */
    queryMeta: { follows: Topic[]; pace?: number };
    /** Its caller shows the error in place. */
    mutationMeta: { quiet: true };
  }
}

type Connection = "connected" | "lost" | "signed out";
let connection: Connection = "connected";
const watchers = new Set<() => void>();

function setConnection(next: Connection) {
  connection = next;
  watchers.forEach((watcher) => watcher());
}

function watch(watcher: () => void) {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

export const useConnection = () => useSyncExternalStore(watch, () => connection);

export const queryClient = new QueryClient({
  defaultOptions: {
    // The browser's idea of being offline says nothing about a server on this machine.
    queries: { networkMode: "always", retry: false, staleTime: Infinity, gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError: (error) => error.status === 401 && setConnection("signed out"),
  }),
  mutationCache: new MutationCache({
    onError: (error, _variables, _context, mutation) =>
      mutation.meta?.quiet || notifications.show({ color: "red", message: error.message, autoClose: 10_000 }),
  }),
});

const outdated = new Set<Query>();
const LOOK_EVERY_MS = 100;
const DEFAULT_PACE_MS = 250;

/** A fetch in flight is left to end, or a busy run would keep a slow answer from ever arriving. */
function refresh() {
  for (const query of outdated) {
    const isDue = Date.now() - query.state.dataUpdatedAt >= (query.meta?.pace ?? DEFAULT_PACE_MS);
    if (isDue && query.state.fetchStatus === "idle") {
      outdated.delete(query);
      void queryClient.invalidateQueries({ queryKey: query.queryKey, exact: true });
    }
  }
}

function topicsOf(changes: Schemas["Changes"]) {
  const runs = [...changes.runs.map((run) => run.id), ...changes.removed_runs];
  const topics = new Set<Topic>([
    ...runs.map((id) => `run ${id}` as const),
    ...changes.jobs.map((id) => `job ${id}` as const),
  ]);
  if (runs.length) topics.add("runs");
  if (changes.jobs.length) topics.add("jobs");
  if (changes.datasets.length) topics.add("datasets");
  if (changes.sweeps.length) topics.add("sweeps");
  return topics;
}

export function followServer() {
  const outdate = (predicate: (query: Query) => boolean) => {
    queryClient
      .getQueryCache()
      .findAll({ predicate })
      .forEach((query) => outdated.add(query));
    refresh();
  };
  setInterval(refresh, LOOK_EVERY_MS);
  listen((message) => {
    if (message === "lost") {
      if (connection === "connected") setConnection("lost");
      // A stream also ends when its sign-in does, and only a request can tell which it was.
      if (connection === "lost") outdate((query) => query.queryKey[0] === "me");
    } else if (message === "connected") {
      // Nothing is replayed, so whatever can change, or failed to load, is fetched again.
      setConnection("connected");
      outdate((query) => query.meta !== undefined || query.state.status === "error");
    } else {
      const topics = topicsOf(message);
      outdate((query) => query.meta?.follows.some((topic) => topics.has(topic)) ?? false);
    }
  });
}
