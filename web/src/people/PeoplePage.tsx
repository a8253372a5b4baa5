import { Button, Modal, NativeSelect, PasswordInput, Select, Stack, Text, TextInput } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { answer, api, type Schemas } from "../api/client";
import { DeleteButton } from "../components/DeleteButton";
import { type Fields, NEEDED, RequestForm } from "../components/Form";
import { Loaded, Note, Page, Panel, Tiles } from "../components/layout";
import { Ago } from "../components/run";
import { Entries, Entry } from "./Entries";
import { useMe } from "./rights";
import { type Role, ROLES } from "./roles";
import { Tokens } from "./Tokens";

export function PeoplePage() {
  return (
    <Page title="People">
      <Loaded query={useMe()}>
        {(me) => (me.is_admin ? <People me={me} /> : <Note tone="cancelled">Only an admin manages accounts.</Note>)}
      </Loaded>
    </Page>
  );
}

function People({ me }: { me: Schemas["Me"] }) {
  const users = useQuery({ queryKey: ["accounts"], queryFn: () => answer(api.GET("/api/users")), staleTime: 0 });
  return (
    <Loaded query={users}>
      {(all) => (
        <Tiles fit width={520} style={{ alignItems: "start" }}>
          <Stack miw={0}>
            <NewAccount />
            <Panel
              title="Accounts"
              about={
                all.length
                  ? "Whoever becomes a guest or a viewer loses their secrets."
                  : "There are none yet. On your own you need none."
              }
            >
              <Entries label="Accounts">
                {all.map((user) => (
                  <Account key={user.name} user={user} isOwn={me.token !== null && user.name === me.name} />
                ))}
              </Entries>
            </Panel>
          </Stack>
          {all.length > 0 && <Tokens title="Everyone's sign-ins and tokens" users={all.map(({ name }) => name)} />}
        </Tiles>
      )}
    </Loaded>
  );
}

function NewAccount() {
  const add = async (field: Fields) => {
    // As signing in reads a name.
    const name = field("name").trim().toLowerCase();
    await answer(api.POST("/api/users", { body: { name, role: field("role") as Role, password: field("password") } }));
    notifications.show({ message: `${name} can sign in now.` });
  };
  return (
    <Panel title="Add an account" about={Object.values(ROLES).join(" ")}>
      <RequestForm send={add} button="Add">
        <TextInput label="Name" name="name" autoComplete="off" autoCapitalize="none" {...NEEDED} />
        <PasswordInput label="Password" name="password" autoComplete="new-password" {...NEEDED} />
        <NativeSelect label="Role" name="role" data={Object.keys(ROLES)} defaultValue="member" />
      </RequestForm>
    </Panel>
  );
}

/** Admins are not offered to demote or delete themselves, which could leave nobody to undo it. */
function Account({ user: { name, role, created }, isOwn }: { user: Schemas["UserView"]; isOwn: boolean }) {
  const queries = useQueryClient();
  const [isResetting, resetting] = useDisclosure();
  const params = { path: { user: name } };
  const refetch = () =>
    Promise.all(["accounts", "sign-ins"].map((key) => queries.invalidateQueries({ queryKey: [key] })));
  const setRole = useMutation({
    mutationFn: (next: Role) => answer(api.PATCH("/api/users/{user}", { params, body: { role: next } })),
    onSuccess: refetch,
  });
  const reset = async (field: Fields) => {
    await answer(api.PATCH("/api/users/{user}", { params, body: { password: field("password") } }));
    notifications.show({ message: `${name} has a new password.` });
    resetting.close();
  };
  const remove = () => answer(api.DELETE("/api/users/{user}", { params })).then(refetch);
  return (
    <Entry
      title={name}
      about={
        <>
          Added <Ago time={created} />
        </>
      }
    >
      {isOwn ? (
        <span className="tag">you, an admin</span>
      ) : (
        <>
          <Select
            size="xs"
            w={96}
            aria-label={`Role of ${name}`}
            data={Object.keys(ROLES)}
            allowDeselect={false}
            value={role}
            onChange={(next) => setRole.mutate(next as Role)}
          />
          <Button size="xs" variant="default" onClick={resetting.open}>
            Reset password
          </Button>
          <DeleteButton size="xs" what={`the account ${name}`} remove={remove}>
            Its sign-ins, tokens and secrets end at once. Its runs and datasets stay.
          </DeleteButton>
          <Modal opened={isResetting} onClose={resetting.close} title={`A new password for ${name}`}>
            <Text mb="sm">This signs out their browsers, terminals and tokens.</Text>
            <RequestForm send={reset} button="Set it">
              <PasswordInput
                label="New password"
                name="password"
                autoComplete="new-password"
                data-autofocus
                {...NEEDED}
              />
            </RequestForm>
          </Modal>
        </>
      )}
    </Entry>
  );
}
