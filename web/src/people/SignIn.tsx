import { Button, Code, PasswordInput, Stack, Text, TextInput, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api } from "../api/client";
import { Note } from "../components/layout";

export function SignIn() {
  useDocumentTitle("Sign in · Stoker");
  const [name, setName] = useState("");
  const signIn = useMutation({
    meta: { quiet: true },
    mutationFn: (password: string) => answer(api.POST("/sign-in", { body: { name, password } })),
    // Nothing that was loaded for someone else may stay.
    onSuccess: () => location.reload(),
  });
  return (
    <form action={(form) => signIn.mutate(String(form.get("password")))}>
      <Stack className="panel" maw={380} mx="auto" mt="10vh" p="xl">
        <Title order={1}>Sign in</Title>
        {!isSecureContext && (
          <Note tone="paused">This connection is not encrypted, so a password can be overheard.</Note>
        )}
        <TextInput
          label="Name"
          autoComplete="username"
          autoCapitalize="none"
          autoFocus
          required
          withAsterisk={false}
          value={name}
          onChange={(event) => setName(event.target.value)}
        />
        <PasswordInput label="Password" name="password" autoComplete="current-password" required withAsterisk={false} />
        {signIn.error && <Note tone="failed">{signIn.error.message}</Note>}
        <Button type="submit" loading={signIn.isPending}>
          Sign in
        </Button>
        <Text size="xs" c="dimmed">
          No account? On your own machine you need none: run <Code>stoker open</Code>. On a shared server, ask its
          admin.
        </Text>
      </Stack>
    </form>
  );
}
