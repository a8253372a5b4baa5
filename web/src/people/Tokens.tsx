import { Button, Code, NativeSelect, Stack, TextInput } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { DeleteButton } from "../components/DeleteButton";
import { type Fields, NEEDED, RequestForm } from "../components/Form";
import { Loaded, Note, Panel } from "../components/layout";
import { Ago } from "../components/run";
import { Entries, Entry } from "./Entries";
import { useMe } from "./rights";

const nameOf = ({ kind, label }: Schemas["TokenView"]) => (kind === "browser" ? `A browser at ${label}` : label);

/** Those of `users`. */
export function Tokens({ title, users }: { title: string; users: string[] }) {
  const me = useMe().data;
  const isOwn = users.every((user) => user === me?.name);
  const [made, setMade] = useState<Schemas["NewToken"] | null>(null);
  const tokens = useQuery({ queryKey: ["sign-ins"], queryFn: () => answer(api.GET("/api/tokens")), staleTime: 0 });
  const add = async (field: Fields) => {
    const body = { label: field("label"), user: field("user") || undefined };
    setMade(await answer(api.POST("/api/tokens", { body })));
  };
  const revoke = async (token: string) => {
    await answer(api.DELETE("/api/tokens/{token}", { params: { path: { token } } }));
    if (token === made?.id) setMade(null);
    await tokens.refetch();
  };
  return (
    <Panel title={title} about="A token lets a script act for its account. Give it to the script as STOKER_TOKEN.">
      <Loaded query={tokens} height={40}>
        {(all) => (
          <Entries label={title}>
            {all
              .filter(({ user }) => users.includes(user))
              .map((token) => (
                <Entry
                  key={token.id}
                  title={nameOf(token)}
                  about={
                    <>
                      {!isOwn && `${token.user} · `}
                      <Ago time={token.created} />
                    </>
                  }
                >
                  {token.id === me?.token ? (
                    <span className="tag">in use here</span>
                  ) : (
                    <DeleteButton size="xs" verb="Revoke" what={nameOf(token)} remove={() => revoke(token.id)}>
                      Whatever uses it is signed out at once.
                    </DeleteButton>
                  )}
                </Entry>
              ))}
          </Entries>
        )}
      </Loaded>
      <RequestForm send={add} button="Make a token">
        <TextInput label="What it is for" name="label" maxLength={100} autoComplete="off" {...NEEDED} />
        {!isOwn && <NativeSelect label="Account" name="user" data={users} defaultValue={me?.name} />}
      </RequestForm>
      {made && <Made key={made.id} token={made} />}
    </Panel>
  );
}

function Made({ token }: { token: Schemas["NewToken"] }) {
  const clipboard = useClipboard();
  return (
    <Note tone="finished" mt="sm">
      <Stack gap="xs" align="flex-start">
        Copy the token for {token.label} now. It is not shown again.
        <Code style={{ userSelect: "all" }}>{token.secret}</Code>
        {/* Over plain HTTP a page has no clipboard. */}
        {isSecureContext && (
          <Button size="compact-xs" variant="default" onClick={() => clipboard.copy(token.secret)}>
            {clipboard.copied ? "Copied" : "Copy"}
          </Button>
        )}
      </Stack>
    </Note>
  );
}
