"""Sends a snapshot of a project, with whatever of the rest the server needs and cannot reach."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from stoker.client.connection import Connection
from stoker.client.placing import Placer
from stoker.client.snapshot import data_files, take_snapshot
from stoker.client.uploading import upload

if TYPE_CHECKING:
    from stoker.api.runs import CodeUpload


def send_code(connection: Connection, placer: Placer, root: Path, *, is_shared: bool) -> "CodeUpload":
    snapshot = take_snapshot(root)
    files = {str(path.relative_to(root)): path for path in snapshot.files}
    linked, left_out = {}, []
    for path in snapshot.linked:
        name = str(path.relative_to(root))
        if is_shared:
            linked[name] = str(path)
        elif path.is_symlink() and path.readlink().is_absolute():
            # The usual way to name data that the server has too.
            linked[name] = os.fspath(path.readlink())
        elif bulk := data_files(root, path):
            linked[name] = placer.mirror(bulk) + str(path)
        else:
            left_out.append(name)
    sent = upload(connection, files, at_once=True)
    return {"upload": sent["id"], "root": str(root), "linked": linked, "left_out": left_out}
