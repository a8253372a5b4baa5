import { useInterval } from "@mantine/hooks";
import { useEffect, useState } from "react";
import { useNavigate, useSearchParams } from "react-router";

/**
 * A view's choices live in its address, so that they survive a change of tab, a reload and Back, and can be sent to
 * someone. A view's tabs share the keys. An empty value is left out.
 */
export function useAddress() {
  const [params] = useSearchParams();
  const navigate = useNavigate();
  const change = (changes: Record<string, string | number | string[] | null>) => {
    // From the address itself, which is ahead of the last render when changes come quickly.
    const next = new URLSearchParams(location.search);
    for (const [key, value] of Object.entries(changes)) {
      next.delete(key);
      for (const each of [value].flat()) if (each) next.append(key, String(each));
    }
    void navigate({ search: next.toString() }, { replace: true, preventScrollReset: true });
  };
  return [params, change] as const;
}

/** As `useState`, for one text or number in the address. */
export function useChoice(key: string, usual: number): [number, (next: number) => void];
export function useChoice(key: string, usual: string): [string, (next: string) => void];
export function useChoice(key: string, usual: string | number) {
  const [params, change] = useAddress();
  const given = params.get(key) ?? usual;
  const chosen = typeof usual === "number" ? Number(given) : given;
  const choose = (next: never) => change({ [key]: next === usual ? null : String(next) });
  return [Number.isNaN(chosen) ? usual : chosen, choose];
}

/** A stretch of an axis in the address, or null for all of it. */
export function useZoom(key: string) {
  const [params, change] = useAddress();
  const [start = NaN, end = NaN] = params.getAll(key).map(Number);
  const range: [number, number] | null = start < end ? [start, end] : null;
  const zoom = (next: typeof range) => change({ [key]: next && next.map((edge) => edge.toPrecision(10)) });
  return [range, zoom] as const;
}

const drafts = new Map<string, unknown>();

/** As `useState`, for what has no place in an address, such as unsaved text or a file. It lasts until a reload. */
export function useKept<T>(key: string, initial: T) {
  const [value, setValue] = useState(() => (drafts.get(key) ?? initial) as T);
  useEffect(() => void drafts.set(key, value), [key, value]);
  return [value, setValue] as const;
}

/** Seconds since 1970. */
export function useNow(everyMs = 1000) {
  const [now, setNow] = useState(() => Date.now() / 1000);
  useInterval(() => setNow(Date.now() / 1000), everyMs, { autoInvoke: true });
  return now;
}
