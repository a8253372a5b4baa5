import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "react-router";
import { answer, api } from "../api/client";
import { Loaded, Note, Page } from "../components/layout";
import { useMe } from "../people/rights";
import { EXAMPLES, NO_CODE } from "./code";
import { askDraft, kindOf, useFormFields } from "./draft";
import { RunForm, type Start } from "./RunForm";

/**
 * The address holds the fields, and `clone`, the run whose code goes with them. With no fields its spec is taken too,
 * and with `from`, its weights at that step.
 */
async function startFrom(search: string): Promise<Start> {
  const { clone: run, from, ...given } = Object.fromEntries(new URLSearchParams(search));
  if (run) {
    const { spec, files } = await answer(api.GET("/api/runs/{run}/origin", { params: { path: { run } } }));
    const further = from ? { ...spec, model: `run:${run}@${from}` } : spec;
    const typed = Object.keys(given).length ? given : (await askDraft({ spec: further })).fields;
    return { typed, code: { base: run, inherited: files.map(({ path }) => path), files: {} } };
  }
  if (kindOf(given) !== "data") return { typed: given, code: { ...NO_CODE, files: EXAMPLES[kindOf(given)].files } };
  const [newest] = given["data.path"] ? [] : await answer(api.GET("/api/datasets"));
  return { typed: { ...(newest && { "data.path": `${newest.name}@${newest.version}` }), ...given }, code: NO_CODE };
}

export function NewRunPage() {
  const location = useLocation();
  // The form writes to the address as it is filled in. Only a link to this page starts it anew.
  const [visit, setVisit] = useState(location);
  if (location.key !== visit.key && !location.state) setVisit(location);
  const start = useQuery({
    queryKey: ["start", visit.key],
    queryFn: () => (visit.state as Start | null) ?? startFrom(visit.search),
    gcTime: 0,
  });
  const fields = useFormFields();
  if (useMe().data?.role === "viewer") return <Page title="New run"><Note tone="cancelled">A viewer may only look. An admin can make you a guest or a member.</Note></Page>;
  return (
    <Page title="New run">
      <Loaded query={fields}>
        {(all) => <Loaded query={start}>{(found) => <RunForm key={visit.key} all={all} start={found} />}</Loaded>}
      </Loaded>
    </Page>
  );
}
