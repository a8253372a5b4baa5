/** Getting what was dropped to the server, and finding its labels. */
import { Refusal } from "../api/client";
import { upload } from "../api/upload";
import { type Picked, sharedFolder, withinFolder } from "../lib/files";

export interface Source {
  path: string;
  /** Naming it makes a second upload of the same folder a new version of one dataset. */
  name?: string;
  folder?: string;
}

const TABLE = /\.(txt|csv|tsv|lst|list)$/i;
const TEXT_FILE = /\.(xlsx?|ods|jsonl?|ndjson|parquet)$/i;
const IMAGE = /\S\.(jpe?g?|jp2|jfif|mpo|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif|p[bgpn]m)\b/i;

export const folderOf = (path: string) => path.replace(/\/?[^/]*$/, "");

/** A table of texts may mention a picture now and then. */
async function namesImages(file: File) {
  const lines = (await file.slice(0, 2 ** 16).text()).split("\n").filter((line) => line.trim());
  return 4 * lines.filter((line) => IMAGE.test(line.replaceAll(/https?:\S+/g, ""))).length >= Math.max(1, lines.length);
}

export async function send(picked: Picked[], onProgress: (share: number) => void): Promise<Source> {
  const [first] = picked;
  if (!first) throw new Refusal(422, "That folder is empty. Drop one that holds images or texts.");
  const isArchive = picked.length === 1 && !first.path.includes("/");
  const top = isArchive
    ? first.path
    : (sharedFolder(picked) ?? (picked.some(({ path }) => IMAGE.test(path)) ? "images" : "texts"));
  const stem = top
    .replace(/(\.(zip|tar|t?gz|t?bz2|t?xz))+$/i, "")
    .replace(TABLE, "")
    .replace(TEXT_FILE, "");
  const name = stem.replaceAll("@", "-") || undefined;
  if (isArchive && TABLE.test(top) && (await namesImages(first.file)))
    throw new Refusal(422, "Drop the folder that holds both this table and its images.");
  if (isArchive) return { name, path: `${await upload(picked, onProgress)}/${top}` };

  const files = withinFolder(picked);
  const inside = files.map(({ path, file }) => ({ path: `${top}/${path}`, file }));
  const folder = `${await upload(inside, onProgress)}/${top}`;
  return { name, path: folder, folder };
}
