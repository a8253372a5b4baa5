/** Getting what was dropped to the server, and finding its labels. */
import { Refusal } from "../api/client";
import { upload } from "../api/upload";
import { type Picked, sharedFolder, withinFolder } from "../lib/files";

export interface Source {
  /** What to import. Null while the user has yet to say which of `tables`, if any, holds the labels. */
  path: string | null;
  /** Naming it makes a second upload of the same folder a new version of one dataset. */
  name?: string;
  folder?: string;
  tables?: string[];
}

const TABLE = /\.(txt|csv|tsv|lst|list)$/i;
const TEXT_FILE = /\.(xlsx?|ods|jsonl?|ndjson|parquet)$/i;
const IMAGE = /\S\.(jpe?g?|jp2|jfif|mpo|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif|p[bgpn]m)\b/i;
const IMAGES_ALONE = new RegExp(`${IMAGE.source}$`, "i");
const BOXES = /\b(x_?min|x1|bbox)|(,[\d.]+){4},[^,]*$/i;
const MOST_TABLES = 50;

export const folderOf = (path: string) => path.replace(/\/?[^/]*$/, "");

const firstLines = async (file: File) =>
  (await file.slice(0, 2 ** 16).text()).split("\n").filter((line) => line.trim());

/** A table of boxes, or a bare list of a split's images. The server finds those itself. */
async function isPartOfFolder(file: File) {
  const lines = await firstLines(file);
  return BOXES.test(lines[0] ?? "") || lines.every((line) => IMAGES_ALONE.test(line.trim()));
}

/** A table of texts may mention a picture now and then. */
async function namesImages(file: File) {
  const lines = await firstLines(file);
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
  const tables = [];
  const depth = ({ path }: Picked) => path.split("/").length;
  const texts = files.filter(({ path }) => TABLE.test(path)).sort((a, b) => depth(a) - depth(b));
  for (const { path, file } of texts.slice(0, MOST_TABLES))
    if ((await namesImages(file)) && !(await isPartOfFolder(file))) tables.push(path);
  // Images in several folders may be labelled by those folders as well as by a table.
  const isFlat = new Set(files.filter(({ path }) => IMAGE.test(path)).map(({ path }) => folderOf(path))).size < 2;
  const path = !tables.length ? folder : tables.length === 1 && isFlat ? `${folder}/${tables[0]}` : null;
  return { name, path, folder, tables };
}
