"""The HTTP API as a script of one's own would use it."""

import io
import json
import shutil
import tarfile
from collections.abc import Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from tests.lab import Lab


class Http:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def post(self, path: str, **body: object) -> Any:
        return self.send("POST", path, json.dumps(body).encode())

    def send(self, method: str, path: str, body: bytes | None = None) -> Any:
        """JSON is parsed, and any other answer is written to a file."""
        connection = HTTPConnection(urlsplit(self._lab.url).netloc)
        headers = {"Authorization": f"Bearer {self._lab.token}", "Content-Type": "application/json"}
        connection.request(method, f"/api{path}", body, headers | {"Connection": "close"})
        with connection.getresponse() as answer:
            assert answer.status < 300, answer.read()
            if answer.headers["Content-Type"] == "application/json":
                return json.load(answer)
            with (self._lab.work / "fetched").open("wb") as file:
                return shutil.copyfileobj(answer, file)

    def finish(self, kind: str, name: str) -> Any:
        """Asks after a run, a sweep or a job until it has finished."""
        while (found := self.get(f"/{kind}/{name}?wait=2"))["state"] in ("queued", "running"):
            pass
        assert found["state"] == "finished", found["reason"]
        return found

    def job(self, path: str, **body: object) -> str:
        return self.finish("jobs", self.post(path, **body)["id"])["id"]

    def upload(self, root: Path, parts: Sequence[Path]) -> str:
        """Each part is a folder of at most 1,000 files and 8 MB."""
        most = {"parts": len(parts), "files": 1000 * len(parts), "bytes": len(parts) << 23}
        upload = self.post("/uploads", key=uuid4().hex, machine="here", **most)["id"]
        for number, part in enumerate(parts):
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as archive:
                archive.add(part, part.relative_to(root))
            self.send("PUT", f"/uploads/{upload}/{number}", packed.getvalue())
        return upload
