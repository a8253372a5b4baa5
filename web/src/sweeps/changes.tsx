/** Adding runs to a sweep, and changing what it is filed under. */
import { Button, Modal, NativeSelect, NumberInput, Stack, TagsInput, TextInput } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { type LucideIcon, Plus, Tag } from "lucide-react";
import { type ReactNode, useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { type Fields, Form, NEEDED } from "../components/Form";
import { Note } from "../components/layout";
import { setting } from "../lib/runs";

type Of = { sweep: Schemas["SweepDetail"] };

interface Props {
  label: string;
  icon: LucideIcon;
  button: string;
  send: (field: Fields) => Promise<unknown>;
  children: ReactNode;
}

function Dialog({ label, icon: Icon, button, send, children }: Props) {
  const request = useMutation({ meta: { quiet: true }, mutationFn: send });
  const [isOpen, { open, close }] = useDisclosure(false, { onOpen: request.reset });
  return (
    <>
      <Button variant="default" leftSection={<Icon size={14} />} onClick={open}>
        {label}
      </Button>
      <Modal opened={isOpen} onClose={close} title={`${label} the sweep`} closeButtonProps={{ "aria-label": "Close" }}>
        <Form onSubmit={(field) => request.isPending || request.mutate(field, { onSuccess: close })}>
          <Stack gap="sm">
            {children}
            {request.error && <Note tone="failed">{request.error.message}</Note>}
            <Button type="submit" loading={request.isPending}>
              {button}
            </Button>
          </Stack>
        </Form>
      </Modal>
    </>
  );
}

export function Extend({ sweep }: Of) {
  const { method, space } = sweep.spec.search as { method: string; space: Record<string, unknown> };
  const keys = Object.keys(space).filter((key) => Array.isArray(space[key]));
  const [key, setKey] = useState(keys[0] ?? "");
  const send = (field: Fields) => {
    const body = method === "grid" ? { typed: [`${key}=${field("values")}`] } : { runs: Number(field("runs")) };
    return answer(api.POST("/api/sweeps/{sweep}/extension", { params: { path: { sweep: sweep.id } }, body }));
  };
  return (
    <Dialog label="Extend" icon={Plus} button="Add runs" send={send}>
      {method === "grid" ? (
        <>
          <NativeSelect label="Key" data={keys} value={key} onChange={({ target }) => setKey(target.value)} />
          <TextInput
            {...NEEDED}
            data-autofocus
            name="values"
            label="More values"
            description={`With commas between them. It has ${[space[key]].flat().map(setting).join(", ")}.`}
          />
        </>
      ) : (
        <NumberInput
          {...NEEDED}
          data-autofocus
          name="runs"
          label="More runs"
          description={`It has ${sweep.total}, and keeps what it has learned from them.`}
          min={1}
          allowDecimal={false}
          hideControls
          defaultValue={10}
        />
      )}
    </Dialog>
  );
}

/** Sends only what was changed, so that its runs keep a project or tags of their own. */
export function Edit({ sweep }: Of) {
  const send = (field: Fields) => {
    const tags = field("tags").split("\n").filter(Boolean);
    const body = {
      name: field("name"),
      project: field("project") === (sweep.project ?? "") ? undefined : field("project"),
      add_tags: tags.filter((tag) => !sweep.tags.includes(tag)),
      remove_tags: sweep.tags.filter((tag) => !tags.includes(tag)),
    };
    return answer(api.PATCH("/api/sweeps/{sweep}", { params: { path: { sweep: sweep.id } }, body }));
  };
  return (
    <Dialog label="Edit" icon={Tag} button="Save" send={send}>
      <TextInput {...NEEDED} data-autofocus name="name" label="Name" maxLength={200} defaultValue={sweep.name} />
      <TextInput name="project" label="Project" maxLength={100} defaultValue={sweep.project ?? ""} />
      <TagsInput
        name="tags"
        label="Tags"
        description="The project and the tags also go to all of its runs."
        placeholder="Type one and press Enter"
        hiddenInputValuesDivider={"\n"}
        defaultValue={sweep.tags}
      />
    </Dialog>
  );
}
