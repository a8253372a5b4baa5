import { PasswordInput, Stack } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { answer, api, Refusal } from "../api/client";
import { type Fields, NEEDED, RequestForm } from "../components/Form";
import { Loaded, Page, Panel, Tiles } from "../components/layout";
import { useMe } from "./rights";
import { ROLES } from "./roles";
import { Secrets } from "./Secrets";
import { Tokens } from "./Tokens";
import { Webhook } from "./Webhook";

export function AccountPage() {
  return (
    <Loaded query={useMe()}>
      {(me) => (
        <Page
          title="Your account"
          beside={<span className="tag">{me.role}</span>}
          about={
            me.token
              ? `${me.name}. ${ROLES[me.role]}`
              : `You came in with stoker open, as the server's own user ${me.name}, who needs no password.`
          }
        >
          <Tiles fit width={440} style={{ alignItems: "start" }}>
            {me.token && (
              <Stack miw={0}>
                <Password user={me.name} />
                <Tokens title="Sign-ins and tokens" users={[me.name]} />
              </Stack>
            )}
            {me.trains && (
              <Stack miw={0}>
                {me.runs_code && <Secrets />}
                <Webhook />
              </Stack>
            )}
          </Tiles>
        </Page>
      )}
    </Loaded>
  );
}

function Password({ user }: { user: string }) {
  const change = async (field: Fields) => {
    const body = { old_password: field("old"), password: field("new") };
    if (body.password !== field("again")) throw new Refusal(422, "The two new passwords differ.");
    await answer(api.PATCH("/api/users/{user}", { params: { path: { user } }, body }));
    notifications.show({ message: "Your password is changed." });
  };
  return (
    <Panel title="Password" about="Changing it signs out your other browsers, terminals and tokens.">
      <RequestForm send={change} button="Change">
        <PasswordInput label="Old password" name="old" miw="100%" autoComplete="current-password" {...NEEDED} />
        <PasswordInput label="New password" name="new" autoComplete="new-password" {...NEEDED} />
        <PasswordInput label="The new one again" name="again" autoComplete="new-password" {...NEEDED} />
      </RequestForm>
    </Panel>
  );
}
