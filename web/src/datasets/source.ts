/** Getting what was dropped to the server, and finding its labels. */
import { type Dataset, Refusal } from "../api/client";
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
const MOST_NAMED = 3;

export const folderOf = (path: string) => path.replace(/\/?[^/]*$/, "");

const stemOf = (file: string) =>
  file
    .replace(/(\.(zip|tar|t?gz|t?bz2|t?xz))+$/i, "")
    .replace(TABLE, "")
    .replace(TEXT_FILE, "");

/** A table of texts may mention a picture now and then. */
async function namesImages(file: File) {
  const lines = (await file.slice(0, 2 ** 16).text()).split("\n").filter((line) => line.trim());
  return 4 * lines.filter((line) => IMAGE.test(line.replaceAll(/https?:\S+/g, ""))).length >= Math.max(1, lines.length);
}

/** A browser does not tell which folder held several things, and nothing says that they are an earlier dataset's. */
function nameForSeveral(picked: Picked[], datasets: Dataset[]) {
  const named = picked.filter(({ path }) => path.includes("/") || !IMAGE.test(path));
  const tops = new Set(named.map(({ path }) => (path.includes("/") ? path.replace(/\/.*/s, "") : stemOf(path))));
  const stem = [...tops].sort().slice(0, MOST_NAMED).join("-").slice(0, 60).replaceAll("@", "-") || "images";
  for (let number = 1; ; number++) {
    const name = number > 1 ? `${stem}-${number}` : stem;
    if (!datasets.some((each) => each.name === name)) return name;
  }
}

export async function send(picked: Picked[], datasets: Dataset[], onProgress: (share: number) => void) {
  const [first] = picked;
  if (!first) throw new Refusal(422, "That folder is empty. Drop one that holds images or texts.");
  if (picked.length === 1 && !first.path.includes("/")) {
    if (TABLE.test(first.path) && (await namesImages(first.file)))
      throw new Refusal(422, "Drop the folder that holds both this table and its images.");
    return { name: stemOf(first.path), path: `${await upload(picked, onProgress)}/${first.path}` } satisfies Source;
  }
  const name = sharedFolder(picked) ?? nameForSeveral(picked, datasets);
  const inside = withinFolder(picked).map(({ path, file }) => ({ path: `${name}/${path}`, file }));
  const folder = `${await upload(inside, onProgress)}/${name}`;
  return { name, path: folder, folder } satisfies Source;
}
