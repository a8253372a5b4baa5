import { ColorSwatch, Group, Text } from "@mantine/core";
import type { Schemas } from "../api/client";

/** What the colours that are drawn over a dataset's images stand for. */
export function ClassLegend({ entries }: { entries: Schemas["LegendEntry"][] }) {
  return (
    <Group gap="4px 14px" mb="sm" role="list" aria-label="Legend">
      {entries.map(({ name, colour }, place) => (
        <Group key={place} gap={5} wrap="nowrap" role="listitem">
          <ColorSwatch color={colour} size={12} radius={3} />
          <Text size="xs">{name}</Text>
        </Group>
      ))}
    </Group>
  );
}
