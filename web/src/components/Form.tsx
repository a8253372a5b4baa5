import { Button } from "@mantine/core";
import { useMutation, useQueryClient } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Note } from "./layout";

/** What a field holds, by its name. */
export type Fields = (name: string) => string;

/** For a field that must be filled in, in a form where all must. */
export const NEEDED = { required: true, withAsterisk: false };

/** Its fields keep what was typed. React's own `action` empties them, even when the request is refused. */
export function Form(props: { onSubmit: (field: Fields, form: HTMLFormElement) => void; children: ReactNode }) {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        props.onSubmit((name) => String(data.get(name) ?? ""), event.currentTarget);
      }}
    >
      {props.children}
    </form>
  );
}

interface Request {
  send: (field: Fields) => Promise<unknown>;
  button: string;
  children: ReactNode;
}

/** A row of fields and their button. It shows a refusal in place, and is emptied only once it has succeeded. */
export function RequestForm({ send, button, children }: Request) {
  const queries = useQueryClient();
  const request = useMutation({
    meta: { quiet: true },
    mutationFn: send,
    // No event tells of changes to accounts.
    onSuccess: () => queries.invalidateQueries(),
  });
  return (
    <Form onSubmit={(field, form) => request.mutate(field, { onSuccess: () => form.reset() })}>
      <div className="fields">
        {children}
        <Button type="submit" variant="default" loading={request.isPending}>
          {button}
        </Button>
      </div>
      {request.error && (
        <Note tone="failed" mt="sm">
          {request.error.message}
        </Note>
      )}
    </Form>
  );
}
