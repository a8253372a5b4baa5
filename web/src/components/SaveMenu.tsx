import { ActionIcon, Menu } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { save } from "../lib/save";

interface Props {
  /** What is saved, which also names the file. */
  name: string;
  kinds: { label: string; suffix: string; make: () => Blob | Promise<Blob> }[];
}

export function SaveMenu({ name, kinds }: Props) {
  const saving = useMutation({
    mutationFn: async ({ make, suffix }: Props["kinds"][number]) =>
      save(await make(), `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.${suffix}`),
  });
  return (
    <Menu>
      <Menu.Target>
        <ActionIcon variant="subtle" color="gray" size="sm" aria-label={`Save ${name}`} loading={saving.isPending}>
          <Download size={13} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        {kinds.map((kind) => (
          <Menu.Item key={kind.label} onClick={() => saving.mutate(kind)}>
            {kind.label}
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
