import { Button, Menu } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { KeyRound, LogOut, UserRound } from "lucide-react";
import { Link } from "react-router";
import { answer, api } from "../api/client";
import { useMe } from "./rights";

export function AccountMenu() {
  const me = useMe().data;
  const signOut = useMutation({
    mutationFn: () => answer(api.DELETE("/api/me/session")),
    onSuccess: () => location.reload(),
  });
  if (!me) return null;
  return (
    <Menu>
      <Menu.Target>
        <Button variant="default" size="xs" fz="sm" leftSection={<UserRound size={15} />}>
          <span className="clip account-name">{me.name}</span>
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Label>Your role: {me.role}</Menu.Label>
        <Menu.Item component={Link} to="/account" leftSection={<UserRound size={14} />}>
          Your account
        </Menu.Item>
        {/* Someone on their own machine has no sign-in to change or to end. */}
        {me.token && (
          <>
            <Menu.Item component={Link} to="/account" leftSection={<KeyRound size={14} />}>
              Change password
            </Menu.Item>
            <Menu.Item leftSection={<LogOut size={14} />} onClick={() => signOut.mutate()}>
              Sign out
            </Menu.Item>
          </>
        )}
      </Menu.Dropdown>
    </Menu>
  );
}
