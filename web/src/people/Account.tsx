import { Button, Group, Menu, Modal, PasswordInput, Stack, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import { KeyRound, LogOut, UserRound } from "lucide-react";
import { answer, api, Refusal } from "../api/client";
import { Note } from "../components/layout";
import { useMe } from "./rights";

/** Someone on their own machine has no account, and sees nothing of this. */
export function Account() {
  const me = useMe().data;
  const [isChanging, changing] = useDisclosure();
  const signOut = useMutation({
    mutationFn: () => answer(api.DELETE("/api/me/session")),
    onSuccess: () => location.reload(),
  });
  if (!me?.token) return null;
  return (
    <>
      <Menu position="bottom-end" shadow="md">
        <Menu.Target>
          <Button variant="default" size="xs" fz="sm" maw={180} leftSection={<UserRound size={15} />}>
            {me.name}
          </Button>
        </Menu.Target>
        <Menu.Dropdown>
          <Menu.Label>Your role: {me.role}</Menu.Label>
          <Menu.Item leftSection={<KeyRound size={14} />} onClick={changing.open}>
            Change password
          </Menu.Item>
          <Menu.Item leftSection={<LogOut size={14} />} onClick={() => signOut.mutate()}>
            Sign out
          </Menu.Item>
        </Menu.Dropdown>
      </Menu>
      <Modal opened={isChanging} onClose={changing.close} title="Change your password">
        <NewPassword user={me.name} onChanged={changing.close} />
      </Modal>
    </>
  );
}

function NewPassword({ user, onChanged }: { user: string; onChanged: () => void }) {
  const change = useMutation({
    meta: { quiet: true },
    mutationFn: async (form: FormData) => {
      const [old_password, password, again] = ["old", "new", "again"].map((name) => String(form.get(name)));
      if (password !== again) throw new Refusal(422, "The two new passwords differ.");
      return answer(api.PATCH("/api/users/{user}", { params: { path: { user } }, body: { old_password, password } }));
    },
    onSuccess: () => {
      notifications.show({ message: "Your password is changed." });
      onChanged();
    },
  });
  const needed = { required: true, withAsterisk: false };
  return (
    <form action={(form) => change.mutate(form)}>
      <Stack gap="sm">
        <PasswordInput label="Old password" name="old" autoComplete="current-password" data-autofocus {...needed} />
        <PasswordInput label="New password" name="new" autoComplete="new-password" {...needed} />
        <PasswordInput label="The new one again" name="again" autoComplete="new-password" {...needed} />
        {change.error && <Note tone="failed">{change.error.message}</Note>}
        <Group justify="space-between">
          <Text size="xs" c="dimmed">
            Your other browsers, terminals and tokens are signed out.
          </Text>
          <Button type="submit" loading={change.isPending}>
            Change
          </Button>
        </Group>
      </Stack>
    </form>
  );
}
