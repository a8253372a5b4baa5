/** A list of named things with their buttons. Unlike a table's, its rows wrap on a phone. */
import { Box, Group, Text } from "@mantine/core";
import type { ReactNode } from "react";

export function Entries({ label, children }: { label: string; children: ReactNode }) {
  return (
    <ul className="entries" aria-label={label}>
      {children}
    </ul>
  );
}

export function Entry({ title, about, children }: { title: string; about?: ReactNode; children: ReactNode }) {
  return (
    <Group component="li" gap="6px 12px">
      <Box flex="1 1 160px" miw={0}>
        <Text fw={550}>{title}</Text>
        {about && (
          <Text size="xs" c="dimmed">
            {about}
          </Text>
        )}
      </Box>
      <Group gap="xs">{children}</Group>
    </Group>
  );
}
