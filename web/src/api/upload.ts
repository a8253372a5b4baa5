import { address, Refusal, type Schemas } from "./client";

/** Stores a file on the server and answers with its path there. Unlike fetch, this can tell how far it has come. */
export function upload(content: Blob, name: string, onProgress?: (share: number) => void) {
  return new Promise<string>((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address(["files"], { name }));
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    request.onloadend = () =>
      request.status === 201
        ? resolve((request.response as Schemas["StoredFile"]).path)
        : reject(Refusal.from(request.status, request.response));
    request.send(content);
  });
}
