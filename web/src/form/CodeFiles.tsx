import { Group, Select, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { FileUp, FolderUp } from "lucide-react";
import { useState } from "react";
import { answer, api, Refusal } from "../api/client";
import { PickButton } from "../components/files";
import { Loaded } from "../components/layout";
import { LazyEditor } from "../components/LazyEditor";
import { type Picked, withinFolder } from "../lib/files";
import { count } from "../lib/format";
import type { Code } from "./code";

const MOST_BYTES = 2 ** 20;

async function readTexts(picked: Picked[]) {
  const files: Code["files"] = {};
  const left: string[] = [];
  for (const { path, file } of withinFolder(picked)) {
    const text = file.size > MOST_BYTES ? null : await file.text();
    if (text === null || text.includes("\0")) left.push(path);
    else files[path] = text;
  }
  return { files, left };
}

/** `focus` is text, such as the command, that names the file to show first. */
export function CodeFiles({ code, onChange, focus }: { code: Code; onChange: (code: Code) => void; focus: string }) {
  const names = [...new Set([...Object.keys(code.files), ...code.inherited])];
  const [chosen, setChosen] = useState<string | null>(null);
  const name = chosen ?? names.find((each) => focus.split(/[\s:]/).includes(each)) ?? names[0];
  const add = useMutation({
    mutationFn: async (picked: Picked[]) => {
      const { files, left } = await readTexts(picked);
      onChange({ ...code, files: { ...code.files, ...files } });
      setChosen(Object.keys(files)[0] ?? null);
      if (left.length)
        throw new Refusal(
          422,
          `Left out ${count(left.length, "file")}, such as ${left[0]}. The editor takes text of up to 1 MB.`,
        );
    },
  });
  return (
    <Stack gap="xs">
      <Group gap="xs">
        {name && (
          <Select
            size="xs"
            flex="1 1 160px"
            aria-label="File"
            searchable
            limit={200}
            allowDeselect={false}
            data={names}
            value={name}
            onChange={setChosen}
          />
        )}
        <PickButton size="xs" multiple onPick={add.mutate} leftSection={<FileUp size={14} />}>
          Upload files
        </PickButton>
        <PickButton size="xs" folder onPick={add.mutate} leftSection={<FolderUp size={14} />}>
          Upload a folder
        </PickButton>
      </Group>
      {name && !add.isPending && (
        <FileEditor
          key={name}
          code={code}
          name={name}
          onChange={(text) => onChange({ ...code, files: { ...code.files, [name]: text } })}
        />
      )}
      <Text size="xs" c="dimmed">
        {count(names.length, "file")} will go with the run. Escape and then Tab leaves the editor.
      </Text>
    </Stack>
  );
}

function FileEditor({ code, name, onChange }: { code: Code; name: string; onChange: (text: string) => void }) {
  const source = useQuery({
    queryKey: ["source", code.base, name],
    queryFn: async () =>
      code.files[name] ??
      (await answer(
        api.GET("/api/runs/{run}/origin/{name}", { params: { path: { run: code.base ?? "", name } }, parseAs: "text" }),
      )) ??
      "",
    gcTime: 0,
  });
  return (
    <Loaded query={source} height={300}>
      {(text) => <LazyEditor name={name} initial={text} onChange={onChange} />}
    </Loaded>
  );
}
