"""Code that comes from the page: an earlier run's, with the files from the editor laid over it."""

import tarfile
import time
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

from stoker.api.forms import PreparedCode
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import Home, RunFolder, new_id
from stoker.spec.limits import MAX_CODE_BYTES, MAX_CODE_FILES

_LONGEST_NAME = 255


def submitted_files(folder: RunFolder) -> dict[str, Path]:
    """The code that was sent, without what the run has written beside it."""
    paths = {name: folder.code / name for name in _submission(folder).get("copied", ())}
    return {name: path for name, path in sorted(paths.items()) if path.resolve() == path and path.is_file()}


def prepare_code(home: Home, base: RunFolder | None, edited: Mapping[str, str]) -> PreparedCode:
    contents = {name: text.encode() for name, text in edited.items()}
    if len(contents) > MAX_CODE_FILES or sum(map(len, contents.values())) > MAX_CODE_BYTES:
        raise StokerError(f"The code is over the limit of {MAX_CODE_BYTES >> 20} MB in {MAX_CODE_FILES:,} files.")
    kept = submitted_files(base) if base else {}
    _check_names({*contents, *kept})
    upload = new_id()
    with tarfile.open(home.scratch / f"{upload}.upload", "w") as archive:
        for name in kept.keys() - contents.keys():
            archive.add(kept[name], name)
        for name, content in contents.items():
            member = archive.gettarinfo(kept[name], name) if name in kept else tarfile.TarInfo(name)
            member.size, member.mtime = len(content), time.time()
            archive.addfile(member, BytesIO(content))
    submission = _submission(base) if base else {}
    code = submission.get("code") or {"root": "the editor", "linked": []}
    return {
        "code": {"upload": upload, "root": code["root"], "linked": [at for at in code["linked"] if at not in contents]},
        "environment": submission.get("environment", {}),
    }


def _check_names(names: set[str]) -> None:
    for name in names:
        path = PurePosixPath(name)
        is_inside = str(path) == name and path.parts and not path.is_absolute() and ".." not in path.parts
        if not is_inside or "\0" in name or any(len(part.encode()) > _LONGEST_NAME for part in path.parts):
            raise StokerError(f"Expected a file's name, such as train.py or nets/small.py, but found {name!r:.80}.")
        if clash := names.intersection(map(str, path.parents)):
            raise StokerError(f"{clash.pop()} is a file, so it cannot also be the folder of {name}. Rename one.")


def _submission(folder: RunFolder) -> dict[str, Any]:
    return read_json(folder.submission_file) if folder.submission_file.exists() else {}
