import { Button, Modal, Stack } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { makeZip } from "client-zip";
import { FileArchive, Folder, Server, SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import { answer, api, type Dataset, Refusal } from "../api/client";
import { upload } from "../api/upload";
import { DropZone, PickButton } from "../components/files";
import { Working } from "../components/JobProgress";
import { Note, Tiles } from "../components/layout";
import { askDraft, useFormFields } from "../form/draft";
import { Field } from "../form/Field";
import { type Picked, sharedFolder, withinFolder } from "../lib/files";
import { count } from "../lib/format";
import { FolderBrowser } from "./FolderBrowser";

type Report = (doing: string, share: number | null) => void;

/** A folder travels as one archive, since a request for each of many small images would take far longer. */
async function send(picked: Picked[], report: Report) {
  const [first] = picked;
  if (!first) throw new Refusal(422, "That folder is empty. Drop one that holds a folder of images for each class.");
  const isArchive = picked.length === 1 && !first.path.includes("/");
  const name = isArchive ? first.path : `${sharedFolder(picked) ?? "images"}.zip`;
  function* members() {
    for (const [place, { path, file }] of withinFolder(picked).entries()) {
      if (place % 100 === 0) report(`Reading ${count(picked.length, "file")}`, place / picked.length);
      yield { name: path, input: file };
    }
  }
  const content = isArchive ? first.file : await new Response(makeZip(members())).blob();
  return upload(content, name, (share) => report(`Uploading ${name}`, share));
}

export function AddDataset({ onAdded }: { onAdded: (dataset: Dataset) => void }) {
  const [isBrowsing, browser] = useDisclosure();
  const [showsOptions, { toggle }] = useDisclosure();
  const [options, setOptions] = useState<Record<string, string>>({});
  const [progress, setProgress] = useState({ doing: "", share: null as number | null });
  const fields = useFormFields().data?.filter(({ key }) => key.startsWith("data.") && key !== "data.path");

  const add = useMutation({
    meta: { quiet: true },
    mutationFn: async (source: string | Picked[]) => {
      const report: Report = (doing, share) => setProgress({ doing, share });
      report("Checking the options", null);
      // Before the upload, which may be long.
      const { spec, problems, runs } = await askDraft({ fields: { ...options, "data.path": "images" } });
      if (problems.length) throw new Refusal(422, "An import option is wrong.", problems);
      if (runs) throw new Refusal(422, "An import option takes one value. Write a list in brackets, as in [1,2,3].");
      const path = typeof source === "string" ? source : await send(source, report);
      report("Looking at the images", null);
      const name = typeof source === "string" ? undefined : nameOf(path);
      return answer(api.POST("/api/datasets", { body: { data: { ...(spec.data as object), path }, name } }));
    },
    onSuccess: onAdded,
  });

  return (
    <Stack gap="sm">
      {add.isPending ? (
        <div className="drop">
          <Working {...progress} />
        </div>
      ) : (
        <DropZone
          title="Drop a folder or an archive"
          about="With a folder of images for each class, inside train, val and test folders if you have split them"
          onPick={add.mutate}
        >
          <PickButton size="xs" folder onPick={add.mutate} leftSection={<Folder size={14} />}>
            Choose a folder
          </PickButton>
          <PickButton size="xs" onPick={add.mutate} leftSection={<FileArchive size={14} />}>
            Choose an archive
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
      {add.error && <Note tone="failed">{add.error.message}</Note>}
      {showsOptions && (
        <Tiles width={260} className="tiles panel">
          {fields?.map((field) => (
            <Field
              key={field.key}
              field={field}
              value={options[field.key] ?? ""}
              error={add.error?.problems?.find((each) => each.field === field.key)?.message}
              onChange={(text) => setOptions({ ...options, [field.key]: text })}
            />
          ))}
        </Tiles>
      )}
      <Modal opened={isBrowsing} onClose={browser.close} title="Images on the server" size="lg">
        <FolderBrowser
          onChoose={(path) => {
            browser.close();
            add.mutate(path);
          }}
        />
      </Modal>
    </Stack>
  );
}

/** Naming it makes a second upload of the same folder a new version of one dataset. */
const nameOf = (path: string) =>
  path
    .replace(/.*\//, "")
    .replace(/(\.(zip|tar|t?gz|t?bz2|t?xz))+$/i, "")
    .replaceAll("@", "-") || undefined;
