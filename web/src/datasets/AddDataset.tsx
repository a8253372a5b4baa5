import { Button, Modal, Stack, TextInput } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { useMutation, useQueryClient } from "@tanstack/react-query";
import { FileArchive, Folder, Server, SlidersHorizontal } from "lucide-react";
import { useRef, useState } from "react";
import { answer, api, type Dataset, Refusal } from "../api/client";
import { useDatasets } from "../api/queries";
import { Interrupted } from "../api/upload";
import { DropZone, PickButton } from "../components/files";
import { Working } from "../components/JobProgress";
import { Note, Tiles } from "../components/layout";
import { askDraft, useFormFields } from "../form/draft";
import { Field } from "../form/Field";
import { type FormField, isFor, isImportOption, isSource } from "../form/written";
import type { Picked } from "../lib/files";
import { useMe } from "../people/rights";
import { FolderBrowser } from "./FolderBrowser";
import { folderOf, send, type Source } from "./source";

const inData = (key: string) => key.replace("data.", "");

export function AddDataset({ onAdded }: { onAdded: (dataset: Dataset) => void }) {
  const queries = useQueryClient();
  const [isBrowsing, browser] = useDisclosure();
  const [showsOptions, { toggle }] = useDisclosure();
  const [options, setOptions] = useState<Record<string, string>>({});
  const [share, setShare] = useState<number | null>(null);
  // Kept, so that answering a question needs no second upload.
  const [source, setSource] = useState<Source | null>(null);
  const [name, setName] = useState("");
  const [datasets, me] = [useDatasets().data ?? [], useMe().data];
  const fields = (useFormFields().data ?? []).filter(
    (field) => isImportOption(field) && isFor(field, options["data.task"]),
  );
  // Unasked, nobody makes a new version of someone else's dataset. The server then finds a name that is free.
  const nameFor = (found: Source) => {
    const usual = found.name?.replaceAll("@", "-");
    const isTaken = datasets.some((each) => each.name === usual && each.user !== me?.name);
    return name.trim() || (isTaken ? "" : usual) || undefined;
  };

  // An upload goes on when its view is left. How it ended is then told in a note, and takes nobody elsewhere.
  const view = useRef<HTMLDivElement>(null);
  const tell = (color: string, message: string) => notifications.show({ color, message, autoClose: false });
  const add = useMutation({
    meta: { quiet: true },
    onError: ({ message }) => view.current ?? tell("red", `The dataset was not added. ${message}`),
    mutationFn: async (given: Source | Picked[]) => {
      const typed = Object.fromEntries(fields.map(({ key }) => [key, options[key] ?? ""]));
      // Before the upload, which may be long.
      const { spec, problems, runs } = await askDraft({ fields: { ...typed, "data.path": "/source" } });
      if (problems.length) throw new Refusal(422, "An import option is wrong.", problems);
      if (runs) throw new Refusal(422, "An import option takes one value. Write a list in brackets, as in [1,2,3].");
      const found: Source = Array.isArray(given)
        ? await send(given, datasets, setShare).finally(() => setShare(null))
        : given;
      setSource(found);
      const data: Record<string, unknown> = { ...(spec.data as object), path: found.path };
      for (const { key, shape } of fields) {
        const value = data[inData(key)];
        if (shape === "path" && typeof value === "string" && !isSource(value))
          data[inData(key)] = `${found.folder ?? folderOf(found.path)}/${value}`;
      }
      const isWatched = view.current !== null;
      const dataset = await answer(api.POST("/api/datasets", { body: { data, name: nameFor(found) } }));
      setSource(null);
      // Whoever is told of it looks for it in the list.
      await queries.invalidateQueries({ queryKey: ["datasets"] });
      if (isWatched) onAdded(dataset);
      else tell("green", `${dataset.name} is uploaded. You will find it under Datasets.`);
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
    <Stack ref={view} gap="sm">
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
      {add.error instanceof Interrupted && add.variables && (
        <Button mr="auto" onClick={() => add.mutate(add.variables)}>
          Go on with the upload
        </Button>
      )}
      {(shown.length > 0 || name || waiting) && (
        <Stack className="panel" align="flex-start">
          <Tiles width={260} w="100%">
            {(showsOptions || name) && (
              <TextInput
                label="Dataset name"
                placeholder="the folder's or the file's"
                description="A name that is in use makes a new version."
                inputWrapperOrder={["label", "input", "description"]}
                value={name}
                onChange={({ target }) => setName(target.value)}
              />
            )}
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
