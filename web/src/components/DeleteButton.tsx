import { Button, Group, Modal, Text } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { Trash2 } from "lucide-react";
import type { ReactNode } from "react";

export function DeleteButton(props: {
  what: string;
  verb?: string;
  size?: string;
  onAsk?: () => void;
  remove: () => Promise<unknown>;
  children: ReactNode;
}) {
  const { verb = "Delete" } = props;
  const [isAsking, { open, close }] = useDisclosure(false, { onOpen: props.onAsk });
  const removal = useMutation({ mutationFn: props.remove, onSettled: close });
  return (
    <>
      <Button size={props.size} variant="default" leftSection={<Trash2 size={14} />} onClick={open}>
        {verb}
      </Button>
      <Modal opened={isAsking} onClose={close} title={`${verb} ${props.what}?`}>
        <Text component="div">{props.children}</Text>
        <Group justify="flex-end" mt="lg" gap="xs">
          <Button variant="default" onClick={close} data-autofocus>
            Keep
          </Button>
          <Button color="red.9" loading={removal.isPending} onClick={() => removal.mutate()}>
            {verb}
          </Button>
        </Group>
      </Modal>
    </>
  );
}
