import { packTar, type TarEntry } from "modern-tar";
import type { Picked } from "../lib/files";
import { sum } from "../lib/format";
import { answer, api, asBytes, Refusal } from "./client";

// The server takes parts of up to twice this.
const PART_BYTES = 8 * 2 ** 20;
const HEADER_BYTES = 2048;
const OPENED_AT_ONCE = 64;
const WAITS_MS = [500, 1500, 3000, 5000];
// No answer at all, or only a proxy's.
const NO_SERVER = [0, 502, 503, 504];

type Chunk = { header: TarEntry["header"]; body: Blob };

/** An upload that was cut short. Sending the same files again goes on from there. */
export class Interrupted extends Refusal {}

/** Stores files on the server, in small tar archives as the terminal does, and answers with their folder there. */
export async function upload(picked: Picked[], onProgress?: (share: number) => void) {
  const files = picked.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  // Opening every file beforehand would take half as long again, so that waits until one has failed.
  const folder = (await send(files, onProgress)) ?? (await send(await inBatches(files, orEmpty), onProgress));
  if (!folder) throw new Refusal(422, "Files changed or vanished while they were being sent. Choose them again.");
  return folder;
}

/** Null if a file cannot be read. */
async function send(files: Picked[], onProgress?: (share: number) => void) {
  const parts = inParts(files);
  const sizes = { parts: parts.length, files: files.length, bytes: sum(files.map(({ file }) => file.size)) };
  const body = { key: fingerprint(files), machine: "browser", ...sizes };
  let state = await patiently(() => answer(api.POST("/api/uploads", { body })));
  while (state.received < parts.length) {
    onProgress?.(state.received / parts.length);
    const params = { path: { upload: state.id, part: state.received } };
    const entries = await inBatches(parts[state.received] ?? [], read).catch(() => null);
    if (!entries) return null;
    const archive = new Blob([await packTar(entries)]);
    state = await patiently(() => answer(api.PUT("/api/uploads/{upload}/{part}", { params, ...asBytes(archive) })));
  }
  return state.path;
}

const read = async ({ header, body }: Chunk) => ({ header, body: new Uint8Array(await body.arrayBuffer()) });

/** A file that cannot be opened is sent empty, and an import then names it among the skipped. */
async function orEmpty({ path, file }: Picked): Promise<Picked> {
  const start = await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => null);
  return { path, file: start ? file : new File([], file.name, { lastModified: 0 }) };
}

async function inBatches<T, R>(items: T[], work: (item: T) => Promise<R>) {
  const done: R[] = [];
  for (let start = 0; start < items.length; start += OPENED_AT_ONCE)
    done.push(...(await Promise.all(items.slice(start, start + OPENED_AT_ONCE).map(work))));
  return done;
}

function inParts(files: Picked[]) {
  const parts: Chunk[][] = [];
  let room = 0;
  for (const { path, file } of files) {
    for (let offset = 0; offset < (file.size || 1); offset += PART_BYTES) {
      const body = file.slice(offset, offset + PART_BYTES);
      if (room < body.size + HEADER_BYTES) {
        parts.push([]);
        room = PART_BYTES;
      }
      room -= body.size + HEADER_BYTES;
      const pax = offset ? { "STOKER.offset": String(offset) } : undefined;
      parts.at(-1)?.push({ header: { name: path, size: body.size, pax }, body });
    }
  }
  return parts;
}

/** FNV-1a of the names, sizes and dates. Browsers offer their own hashes only over HTTPS. */
function fingerprint(files: Picked[]) {
  let hash = 0xcbf29ce484222325n;
  for (const { path, file } of files) {
    for (const byte of new TextEncoder().encode(`${path}\0${file.size}\0${file.lastModified}\0`))
      hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(16);
}

async function patiently<T>(request: () => Promise<T>) {
  for (const wait of [...WAITS_MS, null]) {
    try {
      return await request();
    } catch (error) {
      if (!NO_SERVER.includes((error as Refusal).status)) throw error;
      if (wait) await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
  throw new Interrupted(0, "The server stopped answering. Sending the same files again goes on from here.");
}
