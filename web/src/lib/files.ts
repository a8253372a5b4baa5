/** Files that were dropped or chosen, with their paths inside the folders that held them. */
export interface Picked {
  path: string;
  file: File;
}

const isHidden = (path: string) => /(^|\/)(\.|__pycache__)/.test(path);

export const fromInput = (files: FileList | null): Picked[] =>
  [...(files ?? [])]
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !isHidden(path));

export async function fromDrop({ items }: DataTransfer): Promise<Picked[]> {
  // The items are gone once the event has been handled, so all are opened before anything is awaited.
  const opened = [...items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : file ? [{ path: file.name, file }] : [];
  });
  return (await Promise.all(opened)).flat();
}

async function filesIn(entry: FileSystemEntry): Promise<Picked[]> {
  if (isHidden(entry.name)) return [];
  if (entry.isFile) {
    // One that cannot be opened, such as a broken link, comes empty, so that it is skipped and named.
    const file = await new Promise<File>((resolve) =>
      (entry as FileSystemFileEntry).file(resolve, () => resolve(new File([], entry.name, { lastModified: 0 }))),
    );
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Picked[][] = [];
  // A reader gives a hundred entries at a time, and then none.
  for (;;) {
    const some = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return found.flat();
    found.push(...(await Promise.all(some.map(filesIn))));
  }
}

/** The folder that holds them all, if there is one. */
export function sharedFolder(picked: Picked[]) {
  const top = picked[0]?.path.split("/")[0];
  return top && picked.every(({ path }) => path.startsWith(`${top}/`)) ? top : null;
}

export function withinFolder(picked: Picked[]): Picked[] {
  const top = sharedFolder(picked);
  return top ? picked.map(({ path, file }) => ({ path: path.slice(top.length + 1), file })) : picked;
}
