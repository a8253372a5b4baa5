"""Sends a snapshot of a project, with whatever of the rest the server needs and cannot reach."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

from stoker.client.connection import Connection
from stoker.client.editable_installs import editable_sources
from stoker.client.placement import Placer
from stoker.client.snapshot import code_beside, data_files, git_state, take_snapshot
from stoker.client.specs import paths_above
from stoker.client.uploads import upload
from stoker.runtime.repository import read_repository
from stoker.spec.run import Spec

if TYPE_CHECKING:
    from stoker.api.lineage import Repository
    from stoker.api.runs import CodeUpload


def send_code(
    connection: Connection, placer: Placer, root: Path, spec: Spec, spec_text: str, *, is_shared: bool
) -> "CodeUpload":
    """`is_shared` says whether the server sees `root` itself."""
    in_place = [Path(path) for path in spec.share or () if is_shared]
    sources = editable_sources(root, spec.python) if is_shared and spec.kind != "data" else set()
    named = paths_above(root, spec.dump())
    snapshot = take_snapshot(root, sources=sources, in_place=in_place)
    scripts = {path.parent for path in named if path.suffix in (".py", ".sh")}
    beside = code_beside(root, sources, scripts, in_place) if spec.kind != "data" else {}
    copied = {file for files in beside.values() for file in files}
    # On this machine, a folder with copied code in it gets links to the rest as the run starts.
    named = [path for path in named if not any(file.is_relative_to(path) for file in copied)]
    if is_shared and spec.kind != "data":
        copied.update(git_state(root))
    linked, left_out = {}, []
    for path in (*snapshot.linked, *named):
        name = os.path.relpath(path, root)
        if is_shared:
            linked[name] = str(path)
        elif path.is_symlink() and path.readlink().is_absolute():
            # The usual way to name data that the server has too.
            linked[name] = os.fspath(path.readlink())
        else:
            files, secrets = data_files(root, path, however_small=path in named)
            if files:
                linked[name] = placer.mirror(files) + str(path)
            left_out += [os.path.relpath(each, root) for each in secrets] if files else [name]
    by_name = {str(path).removeprefix(str(root)).lstrip("/"): path for path in snapshot.files}
    sent = upload(connection, by_name, at_once=True)
    code: CodeUpload = {"upload": sent["id"], "root": str(root), "linked": linked, "left_out": left_out}
    if copied:
        others = upload(connection, {str(path).lstrip("/"): path for path in copied}, at_once=True)
        code["beside"] = {"upload": others["id"], "folders": list(map(str, beside))}
    # A spec file is recorded as the run's settings.
    settings = (path for path in root.glob("*.y*ml") if path.name in by_name and path.is_file())
    specs = {path for path in settings if path.read_text("utf-8-sig", "replace") == spec_text}
    if git := read_repository(root, {*snapshot.files, *copied} - specs):
        code["git"] = cast("Repository", git)
    return code | {"is_here": is_shared}
