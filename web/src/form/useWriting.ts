import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { useNavigate } from "react-router";
import { type Code, EXAMPLES, namesIn, usesCode, withExample } from "./code";
import { askDraft } from "./draft";
import { searchFor, type Start } from "./start";
import { newId, submit } from "./submit";
import {
  type Changes,
  type Context,
  edited,
  fieldsFrom,
  type Kind,
  KIND_KEYS,
  requestFor,
  type Written,
} from "./written";

const KEEP_AFTER_MS = 400;

/** A new run's spec and code, and all the ways in which they change or leave. */
export function useWriting(start: Start, context: Context) {
  const navigate = useNavigate();
  const [state, setState] = useState(start);
  const id = useRef<string>(null);

  const keep = (kept: Start) =>
    navigate({ search: searchFor(kept) }, { replace: true, preventScrollReset: true, state: kept });
  const run = useMutation({
    meta: { quiet: true },
    scope: { id: "submit" },
    mutationFn: (sent: Start) => submit(sent, (id.current ??= newId())),
  });
  const isSent = run.isPending || run.isSuccess;
  const keepLater = useEffectEvent(keep);
  useEffect(() => {
    if (isSent) return;
    const timer = setTimeout(() => void keepLater(state), KEEP_AFTER_MS);
    return () => clearTimeout(timer);
  }, [state, isSent]);

  const change = (next: (before: Start) => Start) => {
    // What is being sent stays on screen as it is.
    if (!run.isPending) {
      id.current = null;
      run.reset();
      setState(next);
    }
  };
  const edit = (before: Start, changes: Changes, kind?: Kind): Start =>
    "typed" in before.written ? { ...before, written: edited(before.written, changes, context, kind) } : before;
  const takeExample = (before: Start, kind: Kind) => ({
    ...edit(before, EXAMPLES[kind].typed, kind),
    code: withExample(before.code, kind),
  });

  const convert = useMutation({
    mutationFn: (asked: Written) => askDraft(requestFor(asked)),
    onSuccess: ({ fields, yaml }, asked) => {
      const written = "yaml" in asked ? fieldsFrom(fields, asked.kind) : { kind: asked.kind, yaml };
      // What was typed while the server answered must not be overwritten.
      change((before) => (before.written === asked ? { ...before, written } : before));
    },
  });

  return {
    ...state,
    isSending: run.isPending,
    refusal: run.error,
    set: (changes: Changes) => change((before) => edit(before, changes)),
    setYaml: (yaml: string) => change((before) => ({ ...before, written: { kind: before.written.kind, yaml } })),
    setFiles: (files: Code["files"]) =>
      change((before) => ({ ...before, code: { ...before.code, files: { ...before.code.files, ...files } } })),
    setKind: (kind: Kind) =>
      change((before) => {
        const after = edit(before, {}, kind);
        const isBegun = kind === "data" || ("typed" in after.written && after.written.typed[KIND_KEYS[kind]]);
        return isBegun ? after : takeExample(after, kind);
      }),
    writeNetwork: () =>
      change((before) => {
        const hasOne = "typed" in before.written && usesCode(before.written) && namesIn(before.code).length > 0;
        return hasOne ? before : takeExample(before, "data");
      }),
    convert: () => convert.mutate(state.written),
    submit: () => {
      // So that Back returns to the form as it was sent.
      void keep(state);
      run.mutate(state, { onSuccess: (page) => void navigate(page) });
    },
  };
}
