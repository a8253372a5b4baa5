import type { ReactNode } from "react";

/** Its fields keep what was typed. React's own `action` empties them, even when the request is refused. */
export function Form({ onSubmit, children }: { onSubmit: (field: Fields) => void; children: ReactNode }) {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        onSubmit((name) => String(data.get(name) ?? ""));
      }}
    >
      {children}
    </form>
  );
}

/** What a field holds, by its name. */
export type Fields = (name: string) => string;

/** For a field that must be filled in, in a form where all must. */
export const NEEDED = { required: true, withAsterisk: false };
