import { useInterval } from "@mantine/hooks";
import { useState } from "react";
import { useNavigate, useSearchParams } from "react-router";

/** A view's settings live in its address, so that it can be sent to someone. An empty value is left out. */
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

/** Seconds since 1970. */
export function useNow(everyMs = 1000) {
  const [now, setNow] = useState(() => Date.now() / 1000);
  useInterval(() => setNow(Date.now() / 1000), everyMs, { autoInvoke: true });
  return now;
}
