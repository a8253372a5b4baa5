import { Autocomplete, Button, Group, NumberInput, Stack, TagsInput, Text, Textarea, TextInput } from "@mantine/core";
import { useMutation, useQueryClient } from "@tanstack/react-query";
import { answer, api, type RunDetail } from "../api/client";
import { useProjects } from "../api/queries";
import { Form } from "../components/Form";
import { Panel } from "../components/layout";
import { useKept } from "../lib/hooks";
import { useActions, useRights } from "../people/rights";

type Field = "name" | "project" | "priority" | "notes";

/** What has been typed and not yet saved, each with the value that it was begun from. */
type Edits = Partial<Record<Field, { from: string | number; to: string | number }>>;

const NO_TAGS = { add_tags: [] as string[], remove_tags: [] as string[] };

const without = (tags: string[], others: string[]) => tags.filter((tag) => !others.includes(tag));

export function Notes({ run }: { run: RunDetail }) {
  return useActions("run", run.id).may("edit") ? (
    <NotesForm run={run} />
  ) : (
    <Panel title="Notes">
      <Text className="prose" c={run.notes ? undefined : "dimmed"}>
        {run.notes || "Its owner has written none."}
      </Text>
    </Panel>
  );
}

/** Holds and sends only the changes, so that a save cannot undo what someone else has changed meanwhile. */
function NotesForm({ run }: { run: RunDetail }) {
  const [edits, setEdits] = useKept<Edits>(`edits ${run.id}`, {});
  const [tagging, setTagging] = useKept(`tags ${run.id}`, NO_TAGS);
  const queries = useQueryClient();
  const projects = useProjects();
  const { isAdmin } = useRights();
  const highest = Math.max(0, run.priority);
  const save = useMutation({
    mutationFn: (sent: { edits: Edits; tagging: typeof tagging }) => {
      const { name, project, priority, notes } = sent.edits;
      const body = {
        name: name && String(name.to),
        project: project && String(project.to),
        priority: priority && (Number(priority.to) || 0),
        notes: notes && String(notes.to),
        ...sent.tagging,
      };
      return answer(api.PATCH("/api/runs/{run}", { params: { path: { run: run.id } }, body }));
    },
    onSuccess: (saved, sent) => {
      queries.setQueriesData<RunDetail>({ queryKey: ["run"] }, (old) =>
        old?.id === saved.id ? { ...old, ...saved } : old,
      );
      // What was typed while it was being saved is still to be saved.
      setEdits((now) =>
        Object.fromEntries(
          (Object.keys(now) as Field[])
            .filter((key) => now[key] !== sent.edits[key])
            .map((key) => [key, { from: saved[key] ?? "", to: now[key]?.to }]),
        ),
      );
      setTagging((now) => (now === sent.tagging ? NO_TAGS : now));
    },
  });

  const edit = (key: Field, to: string | number) => {
    const from = edits[key]?.from ?? run[key] ?? "";
    const others = Object.fromEntries(Object.entries(edits).filter(([each]) => each !== key));
    setEdits(to === from ? others : { ...others, [key]: { from, to } });
  };
  const field = (key: Field) => {
    const [typed, held] = [edits[key], run[key] ?? ""];
    const isOvertaken = typed && held !== typed.from && held !== typed.to && !save.isPending;
    return {
      value: typed?.to ?? held,
      error: isOvertaken && `Someone has changed it meanwhile. Saving replaces this: ${held}`,
    };
  };
  const tags = [...new Set([...without(run.tags, tagging.remove_tags), ...tagging.add_tags])];
  const retag = (next: string[]) => {
    const [added, removed] = [without(next, tags), without(tags, next)];
    setTagging({
      add_tags: [...without(tagging.add_tags, removed), ...added],
      remove_tags: [...without(tagging.remove_tags, added), ...removed.filter((tag) => run.tags.includes(tag))],
    });
  };
  const isEdited = Object.keys(edits).length + tagging.add_tags.length + tagging.remove_tags.length > 0;

  return (
    <Panel title="Notes and tags">
      <Form onSubmit={() => save.mutate({ edits, tagging })}>
        <Stack gap="sm">
          <Group gap="sm" align="flex-start">
            <TextInput
              flex={1}
              label="Name"
              required
              withAsterisk={false}
              maxLength={200}
              {...field("name")}
              onChange={(event) => edit("name", event.target.value)}
            />
            <NumberInput
              w={120}
              label={isAdmin ? "Priority" : `Priority, up to ${highest}`}
              min={-1000}
              max={isAdmin ? 1000 : highest}
              clampBehavior="strict"
              allowDecimal={false}
              hideControls
              {...field("priority")}
              onChange={(priority) => edit("priority", priority)}
            />
          </Group>
          <Autocomplete
            label="Project"
            data={projects}
            maxLength={100}
            {...field("project")}
            value={String(field("project").value)}
            onChange={(project) => edit("project", project)}
          />
          <TagsInput label="Tags" placeholder="Type one and press Enter" value={tags} onChange={retag} />
          <Textarea
            label="Notes"
            autosize
            minRows={3}
            {...field("notes")}
            onChange={(event) => edit("notes", event.target.value)}
          />
          <Group gap="sm">
            <Button type="submit" size="xs" variant="default" loading={save.isPending}>
              Save
            </Button>
            <Text size="xs" c="dimmed" role="status">
              {isEdited ? "Not saved yet." : save.isSuccess && "Saved."}
            </Text>
          </Group>
        </Stack>
      </Form>
    </Panel>
  );
}
