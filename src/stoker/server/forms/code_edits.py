"""Code that comes from the web UI: an earlier run's, with the files from the editor laid over it."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath

from stoker.api.forms import PreparedCode
from stoker.api.runs import CodeUpload
from stoker.runtime.credentials import holds_credentials
from stoker.runtime.errors import StokerError
from stoker.runtime.files import link_or_copy
from stoker.runtime.folders import UPLOAD_ROOT, Home, RunFolder
from stoker.server.people.person import redacted_spec_file
from stoker.server.runs.snapshots import submission_of, submitted_files
from stoker.server.uploads.folder import UploadFolder
from stoker.spec.limits import MAX_CODE_FILES

_LONGEST_NAME, _LONGEST_PATH = 255, 500


def prepare_code(
    home: Home, user: str, base: RunFolder | None, edited: Mapping[str, str], *, owner: str | None = None
) -> PreparedCode:
    """`owner` is that of `base`, if someone else. Their credentials and their spec files' `env` stay theirs."""
    if len(edited) > MAX_CODE_FILES:
        raise StokerError(f"The code is over the limit of {MAX_CODE_FILES:,} files.")
    kept = submitted_files(base) if base else {}
    if edited:
        _check_names({*edited, *kept})
    upload = UploadFolder.at_once(home, user, "browser")
    # A run with no snapshot may yet change its own copy.
    take = link_or_copy if base and base.snapshot.exists() else shutil.copy2
    for folder_name in {name.rpartition("/")[0] for name in {*kept, *edited}}:
        (upload.files / folder_name).mkdir(parents=True, exist_ok=True)
    for name in {*kept, *edited}:
        target, text = f"{upload.files}/{name}", edited.get(name)
        if text is None and owner is not None:
            text = redacted_spec_file(kept[name], owner)
        if name in kept:
            (take if text is None else shutil.copy2)(kept[name], target)
        if text is not None:
            Path(target).write_bytes(text.encode())
    for folder in [path.relative_to(base.snapshot) for path in base.snapshot.glob("**/")] if base else ():
        # A script may expect to write into an empty one.
        with suppress(FileExistsError, NotADirectoryError):
            (upload.files / folder).mkdir(parents=True, exist_ok=True)
    submission = submission_of(base) if base else {}
    root = (submission.get("code") or {}).get("root", "the editor")
    linked = {
        # A restored home has its uploads in another place than the one on record.
        name: re.sub(rf"^/.*/datasets/uploads(?=/\w+/\w+/{UPLOAD_ROOT})", lambda _: str(home.uploads), target)
        for name, target in submission.get("links", {}).items()
        if name not in edited and not (owner is not None and holds_credentials(Path(target)))
    }
    code: CodeUpload = {
        "upload": upload.id,
        "root": root,
        "linked": linked,
        "is_here": submission.get("is_here", False),
    }
    if submission.get("git") and not edited:
        code["git"] = submission["git"]
    if base and base.beside.exists():
        others = UploadFolder.at_once(home, user, "browser")
        shutil.copytree(base.beside, others.files, dirs_exist_ok=True)
        code["beside"] = {"upload": others.id, "folders": submission["code"]["beside"]}
    return {"code": code, "environment": submission.get("environment", {})}


def _check_names(names: set[str]) -> None:
    for name in names:
        path = PurePosixPath(name)
        is_inside = str(path) == name and path.parts and not path.is_absolute() and ".." not in path.parts
        if (
            not is_inside
            or len(name) > _LONGEST_PATH
            or "\0" in name
            or any(len(part.encode()) > _LONGEST_NAME for part in path.parts)
        ):
            raise StokerError(f"Expected a file's name, such as train.py or nets/small.py, but found {name!r:.80}.")
        if clash := names.intersection(accumulate(path.parts[:-1], "{}/{}".format)):
            raise StokerError(f"{clash.pop()} is a file, so it cannot also be the folder of {name}. Rename one.")
