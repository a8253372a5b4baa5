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
import { type Code, namesIn } from "./code";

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

type Props = { code: Code; onChange: (files: Code["files"]) => void };

/** `first` is the file to show until another is chosen. */
export function CodeFiles({ code, onChange, first }: Props & { first?: string }) {
  const names = namesIn(code);
  const [chosen, setChosen] = useState<string | null>(null);
  const name = chosen ?? first;
  const add = useMutation({
    mutationFn: async (picked: Picked[]) => {
      const { files, left } = await readTexts(picked);
      onChange(files);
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
      {name && <FileEditor key={name} code={code} name={name} onChange={onChange} />}
      <Text size="xs" c="dimmed">
        {count(names.length, "file")} will go with the run. Escape and then Tab leaves the editor.
      </Text>
    </Stack>
  );
}

function FileEditor({ code, name, onChange }: Props & { name: string }) {
  const params = { path: { run: code.base ?? "", name } };
  const inherited = useQuery({
    queryKey: ["source", params],
    queryFn: async () => (await answer(api.GET("/api/runs/{run}/origin/{name}", { params, parseAs: "text" }))) ?? "",
    enabled: !(name in code.files),
  });
  const text = code.files[name] ?? inherited.data;
  if (text === undefined)
    return (
      <Loaded query={inherited} height={300}>
        {() => null}
      </Loaded>
    );
  return <LazyEditor name={name} value={text} onChange={(next) => onChange({ [name]: next })} />;
}
