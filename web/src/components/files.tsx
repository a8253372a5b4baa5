/** Taking files from the user's own machine. */
import { Button, type ButtonProps, Group, Stack, Text } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { Upload } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { fromDrop, fromInput, type Picked } from "../lib/files";

type Taker = { onPick: (picked: Picked[]) => void };

export function PickButton({
  onPick,
  folder,
  multiple,
  children,
  ...button
}: Taker & { folder?: boolean; multiple?: boolean } & ButtonProps) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <Button variant="default" onClick={() => input.current?.click()} {...button}>
        {children}
      </Button>
      <input
        ref={input}
        type="file"
        hidden
        multiple={multiple}
        {...(folder && { webkitdirectory: "" })}
        onChange={({ target }) => {
          if (target.files?.length) onPick(fromInput(target.files));
          // So that the same file can be chosen again.
          target.value = "";
        }}
      />
    </>
  );
}

/** Its children are the buttons that do the same by keyboard and on a phone. */
export function DropZone({
  title,
  about,
  onPick,
  children,
}: Taker & { title: string; about: string; children: ReactNode }) {
  const [isOver, setOver] = useState(false);
  return (
    <Stack
      className="drop"
      role="group"
      aria-label={title}
      data-over={isOver || undefined}
      align="center"
      ta="center"
      gap={4}
      onDragOver={(event) => {
        event.preventDefault();
        setOver(true);
      }}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => {
        event.preventDefault();
        setOver(false);
        fromDrop(event.dataTransfer).then(onPick, (error) =>
          notifications.show({ color: "red", message: String(error) }),
        );
      }}
    >
      <Upload size={22} color="var(--accent)" />
      <Text fw={550}>{title}</Text>
      <Text size="xs" c="dimmed">
        {about}
      </Text>
      <Group gap="xs" mt="sm" justify="center">
        {children}
      </Group>
    </Stack>
  );
}
