import { Button, Group, NavLink, Stack, Text, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { CornerLeftUp, FileArchive, Folder } from "lucide-react";
import { useState } from "react";
import { answer, api } from "../api/client";
import { Form } from "../components/Form";
import { Loaded } from "../components/layout";
import { whole } from "../lib/format";

export function FolderBrowser({ onChoose }: { onChoose: (path: string) => void }) {
  const [path, setPath] = useState<string | null>(null);
  const [chosen, setChosen] = useState("");
  const listing = useQuery({
    queryKey: ["folder", path],
    queryFn: () => answer(api.GET("/api/folders", { params: { query: { path } } })),
    gcTime: 0,
  });
  const open = (next: string | null) => {
    setPath(next);
    setChosen(next ?? "");
  };
  return (
    <Stack gap="sm">
      <div className="scrolls" style={{ height: 340 }}>
        {path !== null && (
          <NavLink
            component="button"
            label="Up"
            leftSection={<CornerLeftUp size={16} />}
            onClick={() => open(listing.data?.parent ?? null)}
          />
        )}
        <Loaded query={listing}>
          {({ entries, more }) => (
            <>
              {entries.map((entry) => (
                <NavLink
                  key={entry.path}
                  component="button"
                  label={entry.name}
                  leftSection={entry.kind === "folder" ? <Folder size={16} /> : <FileArchive size={16} />}
                  onClick={() => (entry.kind === "folder" ? open : setChosen)(entry.path)}
                />
              ))}
              {!entries.length && (
                <Text c="dimmed" p="sm">
                  {path === null
                    ? "An admin has not opened any of the server's folders yet."
                    : "No folders, archives or lists are in here."}
                </Text>
              )}
              {more > 0 && (
                <Text c="dimmed" p="sm">
                  And {whole(more)} more.
                </Text>
              )}
            </>
          )}
        </Loaded>
      </div>
      <Form onSubmit={() => onChoose(chosen)}>
        <Group gap="xs">
          <TextInput
            flex={1}
            aria-label="Path"
            placeholder="Open a folder of labelled folders, choose a table or an archive, or type a path"
            required
            value={chosen}
            onChange={(event) => setChosen(event.target.value)}
          />
          <Button type="submit">Import</Button>
        </Group>
      </Form>
    </Stack>
  );
}
