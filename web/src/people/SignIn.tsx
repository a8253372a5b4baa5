import { Button, Code, PasswordInput, Stack, Text, TextInput, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { type Fields, Form, NEEDED } from "../components/Form";
import { Note } from "../components/layout";

export function SignIn() {
  useDocumentTitle("Sign in · Stoker");
  const signIn = useMutation({
    meta: { quiet: true },
    mutationFn: (field: Fields) =>
      answer(api.POST("/sign-in", { body: { name: field("name"), password: field("password") } })),
    // Nothing that was loaded for someone else may stay.
    onSuccess: () => location.reload(),
  });
  return (
    <Form onSubmit={(field) => signIn.mutate(field)}>
      <Stack className="panel" maw={380} mx="auto" mt="10vh" p="xl">
        <Title order={1}>Sign in</Title>
        {!isSecureContext && (
          <Note tone="paused">This connection is not encrypted, so a password can be overheard.</Note>
        )}
        <TextInput label="Name" name="name" autoComplete="username" autoCapitalize="none" autoFocus {...NEEDED} />
        <PasswordInput label="Password" name="password" autoComplete="current-password" {...NEEDED} />
        {signIn.error && <Note tone="failed">{signIn.error.message}</Note>}
        <Button type="submit" loading={signIn.isPending}>
          Sign in
        </Button>
        <Text size="xs" c="dimmed">
          No account? On your own machine you need none: run <Code>stoker open</Code>. On a shared server, ask its
          admin.
        </Text>
      </Stack>
    </Form>
  );
}
