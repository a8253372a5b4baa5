/** The form holds only text. The server reads it, and says what is wrong with it. */
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { answer, api, type Dataset, type Schemas } from "../api/client";
import type { Changes, Fields, FormField } from "./written";

export interface Form extends Fields {
  draft?: Schemas["Draft"];
  dataset?: Dataset;
  fields: FormField[];
  set: (changes: Changes) => void;
  problem: (key: string) => string | undefined;
}

export const askDraft = (body: Schemas["DraftRequest"]) => answer(api.POST("/api/forms/drafts", { body }));

export const useFormFields = () =>
  useQuery({ queryKey: ["fields"], queryFn: () => answer(api.GET("/api/forms/fields")), meta: { follows: [] } });

export function useDraft(request: Schemas["DraftRequest"]) {
  const asked = JSON.stringify(request);
  const [settled] = useDebouncedValue(asked, 200);
  const { data, error, isPlaceholderData } = useQuery({
    queryKey: ["draft", settled],
    queryFn: () => askDraft(JSON.parse(settled) as typeof request),
    meta: { follows: ["datasets"] },
    placeholderData: keepPreviousData,
  });
  return { data, error, isCurrent: data !== undefined && asked === settled && !isPlaceholderData };
}

/** A mistake in a sweep's values belongs to the field that they were typed in. */
export const problemAt = (problems: Schemas["FieldProblem"][], key: string) =>
  problems.find(({ field }) => [field, field.replace("search.space.", "")].some((at) => `${at}.`.startsWith(`${key}.`)))
    ?.message;
