import { Button, CloseButton, Group, Popover, Text, TextInput } from "@mantine/core";
import { ChartLine, Folder, type LucideIcon, Tag } from "lucide-react";
import { Link } from "react-router";
import type { Run, Schemas } from "../api/client";
import { useRuns } from "../api/queries";
import { Form } from "../components/Form";
import { RunActions, useChange, useRunActions } from "./actions";

export const MOST_COMPARED = 100;

export const comparison = (ids: string[]) => `/compare?${new URLSearchParams(ids.map((id) => ["run", id]))}`;

interface Props {
  ids: string[];
  /** The rows on screen. */
  shown: Run[];
  change: (ids: string[]) => void;
}

/** What can be done with the ticked runs. Those that are out of sight can be compared, but nothing is done to them. */
export function Selection({ ids, shown, change }: Props) {
  const runs = shown.filter(({ id }) => ids.includes(id));
  const others = ids.filter((id) => !runs.some((run) => run.id === id));
  // Asked of the server, since one may have been deleted rather than filtered out.
  const existing = useRuns({ id: ids.slice(0, MOST_COMPARED), limit: MOST_COMPARED }).data?.runs ?? [];
  const hidden = ids.length > MOST_COMPARED ? others : others.filter((id) => existing.some((run) => run.id === id));
  const compared = ids.filter((id) => hidden.includes(id) || !others.includes(id));
  if (!compared.length) return null;
  return (
    <Group className="panel selection" role="group" aria-label="Selected runs" tabIndex={-1} gap="xs">
      <Text fw={550} mr="xs">
        {runs.length} selected
        {hidden.length > 0 && (
          <Text span c="dimmed">
            , and {hidden.length} out of sight
          </Text>
        )}
      </Text>
      {compared.length > MOST_COMPARED ? (
        <Text c="dimmed">Up to {MOST_COMPARED} runs can be compared.</Text>
      ) : (
        <Button size="xs" component={Link} to={comparison(compared)} leftSection={<ChartLine size={14} />}>
          {hidden.length ? `Compare all ${compared.length}` : "Compare"}
        </Button>
      )}
      <Label runs={runs} kind="Tag" icon={Tag} button="Add" change={(tag) => ({ add_tags: [tag] })} />
      <Label runs={runs} kind="Project" icon={Folder} button="Move" change={(project) => ({ project })} />
      <RunActions size="xs" runs={runs} onDeleted={() => change(hidden)} />
      <CloseButton aria-label="Select none" onClick={() => change([])} />
    </Group>
  );
}

interface LabelProps {
  runs: Run[];
  kind: string;
  icon: LucideIcon;
  button: string;
  change: (text: string) => Schemas["RunChange"];
}

function Label({ runs, kind, icon: Icon, button, change: changeFor }: LabelProps) {
  const label = `New ${kind.toLowerCase()}`;
  const own = useRunActions(runs)("edit");
  const change = useChange(own);
  if (!own.length) return null;
  return (
    <Popover position="top" shadow="md" trapFocus returnFocus>
      <Popover.Target>
        <Button size="xs" variant="default" leftSection={<Icon size={14} />}>
          {kind}
        </Button>
      </Popover.Target>
      <Popover.Dropdown>
        <Form onSubmit={(field) => change.mutate(changeFor(field("text")))}>
          <Group gap="xs">
            <TextInput size="xs" name="text" aria-label={label} placeholder={label} required maxLength={100} />
            <Button size="xs" type="submit" loading={change.isPending}>
              {button}
            </Button>
          </Group>
        </Form>
      </Popover.Dropdown>
    </Popover>
  );
}
