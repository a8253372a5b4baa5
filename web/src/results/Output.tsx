import { Group, Progress, Text } from "@mantine/core";
import type { Schemas } from "../api/client";

/** One of a model's outputs, with a bar if it is a share. */
export function Output({ of: { name, value, share }, strong }: { of: Schemas["OutputView"]; strong: boolean }) {
  return (
    <>
      <Group justify="space-between" wrap="nowrap" mb={4}>
        <Text truncate fw={strong ? 600 : 400}>
          {name}
        </Text>
        <Text>{value}</Text>
      </Group>
      {share !== null && <Progress size={6} value={100 * share} aria-hidden />}
    </>
  );
}
