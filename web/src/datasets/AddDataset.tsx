import { Button, Modal, Stack } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { FileArchive, Folder, Server, SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import { answer, api, type Dataset, Refusal } from "../api/client";
import { DropZone, PickButton } from "../components/files";
import { Working } from "../components/JobProgress";
import { Note, Tiles } from "../components/layout";
import { askDraft, type FormField, isFor, useFormFields } from "../form/draft";
import { Field } from "../form/Field";
import type { Picked } from "../lib/files";
import { FolderBrowser } from "./FolderBrowser";
import { folderOf, send, type Source } from "./source";

const inData = (key: string) => key.replace("data.", "");

export function AddDataset({ onAdded }: { onAdded: (dataset: Dataset) => void }) {
  const [isBrowsing, browser] = useDisclosure();
  const [showsOptions, { toggle }] = useDisclosure();
  const [options, setOptions] = useState<Record<string, string>>({});
  const [share, setShare] = useState<number | null>(null);
  // Kept, so that answering a question needs no second upload.
  const [source, setSource] = useState<Source | null>(null);
  const fields = (useFormFields().data ?? []).filter(
    (field) => field.group && field.key.startsWith("data.") && isFor(field, { task: options["data.task"] }),
  );

  const add = useMutation({
    meta: { quiet: true },
    mutationFn: async (given: Source | Picked[]) => {
      const typed = Object.fromEntries(fields.map(({ key }) => [key, options[key] ?? ""]));
      // Before the upload, which may be long.
      const { spec, problems, runs } = await askDraft({ fields: { ...typed, "data.path": "images" } });
      if (problems.length) throw new Refusal(422, "An import option is wrong.", problems);
      if (runs) throw new Refusal(422, "An import option takes one value. Write a list in brackets, as in [1,2,3].");
      const found = Array.isArray(given) ? await send(given, setShare).finally(() => setShare(null)) : given;
      setSource(found);
      const data: Record<string, unknown> = { ...(spec.data as object), path: found.path };
      for (const { key, shape } of fields) {
        const value = data[inData(key)];
        if (shape === "path" && typeof value === "string" && !/^(\/|s3:)/.test(value))
          data[inData(key)] = `${found.folder ?? folderOf(found.path)}/${value}`;
      }
      const dataset = await answer(api.POST("/api/datasets", { body: { data, name: found.name } }));
      setSource(null);
      onAdded(dataset);
    },
  });
  const begin = (given: Source | Picked[]) => {
    setSource(null);
    add.mutate(given);
  };

  // A refusal that asks for an option names it as `key=`. Those that were answered stay in sight.
  const isAsked = ({ key }: FormField) => key in options || add.error?.message.includes(` ${inData(key)}=`);
  const waiting = add.isPending ? null : source;
  const shown = showsOptions ? fields : fields.filter(isAsked);

  return (
    <Stack gap="sm">
      {add.isPending ? (
        <div className="drop">
          <Working doing={share === null ? "Looking at the files" : "Uploading"} share={share} />
        </div>
      ) : (
        <DropZone
          title="Drop a folder or an archive, or a file of texts"
          about="Images in a folder for each label, or beside their masks, boxes or a table of their labels. Texts or chats in a CSV, Excel, JSONL or Parquet file."
          onPick={begin}
        >
          <PickButton size="xs" folder onPick={begin} leftSection={<Folder size={14} />}>
            Choose a folder
          </PickButton>
          <PickButton size="xs" onPick={begin} leftSection={<FileArchive size={14} />}>
            Choose an archive or a file
          </PickButton>
          <Button size="xs" variant="default" onClick={browser.open} leftSection={<Server size={14} />}>
            Browse the server
          </Button>
          <Button
            size="xs"
            variant="default"
            onClick={toggle}
            aria-expanded={showsOptions}
            leftSection={<SlidersHorizontal size={14} />}
          >
            Import options
          </Button>
        </DropZone>
      )}
      {add.error && <Note tone="failed">{add.error.message.replaceAll(`${source?.folder}/`, "")}</Note>}
      {(shown.length > 0 || waiting) && (
        <Stack className="panel" align="flex-start">
          <Tiles width={260} w="100%">
            {shown.map((field) => (
              <Field
                key={field.key}
                field={field}
                value={options[field.key] ?? ""}
                error={add.error?.problems?.find((each) => each.field === field.key)?.message}
                onChange={(text) => setOptions({ ...options, [field.key]: text })}
              />
            ))}
          </Tiles>
          {waiting && <Button onClick={() => add.mutate(waiting)}>{add.error ? "Import again" : "Import"}</Button>}
        </Stack>
      )}
      <Modal opened={isBrowsing} onClose={browser.close} title="Data on the server" size="lg">
        <FolderBrowser
          onChoose={(path) => {
            browser.close();
            begin({ path });
          }}
        />
      </Modal>
    </Stack>
  );
}
