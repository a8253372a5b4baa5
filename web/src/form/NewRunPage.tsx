import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "react-router";
import { useDatasets } from "../api/queries";
import { Loaded, Note, Page } from "../components/layout";
import { useMe } from "../people/rights";
import { useFormFields } from "./draft";
import { RunForm } from "./RunForm";
import { type Start, startFrom } from "./start";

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
  const [fields, datasets, me] = [useFormFields(), useDatasets(), useMe()];
  if (me.data?.trains === false)
    return (
      <Page title="New run">
        <Note tone="cancelled">A viewer may only look. An admin can make you a guest or a member.</Note>
      </Page>
    );
  return (
    <Page title="New run">
      {fields.data && datasets.data && start.data ? (
        <RunForm key={visit.key} context={{ all: fields.data, datasets: datasets.data }} start={start.data} />
      ) : (
        <Loaded<unknown> query={[start, fields, datasets].find(({ data }) => !data) ?? start}>{() => null}</Loaded>
      )}
    </Page>
  );
}
