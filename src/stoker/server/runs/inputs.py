"""Copies a run's inputs into a folder of its own, so that nothing done to the originals can reach it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stoker.api.runs import CodeUpload, CodeView, Submission
from stoker.datasets.exported_history import adopt_history
from stoker.datasets.sources.confinement import require_allowed
from stoker.launch.secret_store import Secrets
from stoker.launch.workspace import guard, layout, links
from stoker.launch.workspace.view import is_under
from stoker.launch.workspace.written import files_under
from stoker.runtime.checkpoints import Checkpoint
from stoker.runtime.credentials import digest_of_settings
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full, link_or_copy, sync, sync_all, write_json
from stoker.runtime.first_weights import hand_on
from stoker.runtime.folders import Home, RunFolder, new_id
from stoker.runtime.redaction import HIDDEN, SECRETS_VARIABLE, secret_texts
from stoker.server.people.person import Person
from stoker.server.uploads.folder import UploadFolder
from stoker.server.whole_weights import whole_content
from stoker.spec.limits import MAX_CODE_BYTES, MAX_CODE_FILES, SEARCH_PATHS
from stoker.spec.model import ModelSpec


@contextmanager
def staged_folder(home: Home, run_id: str) -> Iterator[RunFolder]:
    """Unless it is moved into place within the block, nothing is left of it."""
    parent = home.scratch / new_id()
    folder = RunFolder(parent / run_id)
    folder.code.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(parent, ignore_errors=True)


def stage_code(
    home: Home,
    person: Person,
    folder: RunFolder,
    submission: Submission,
    holder: str,
    *,
    share: Sequence[str] = (),
    awaited: Sequence[str] = (),
) -> dict[str, str]:
    """Returns the submitter's search paths, with those inside the code's root pointed at the copy.

    `holder` is the run or the sweep for as long as which any upload that it links to is kept. `awaited` are the paths
    that earlier runs will write in place, which this one must see as they are when it starts.
    """
    record: dict[str, object] = {"code": None, "copied": {}, "links": {}}
    environment = submission.get("environment", {})
    variables = {name: value for name, value in environment.items() if name in SEARCH_PATHS and "\0" not in value}
    if relative := [path for path in share if not path.startswith("/") or os.path.normpath(path) != path]:
        raise StokerError(f"share: expected a full path, such as /data/cache, but found {relative[0]!r}.")
    if code := submission.get("code"):
        record = _stage_files(home, person, folder, code, holder, share, awaited if code.get("is_here") else ())
        if git := code.get("git"):
            secrets = Secrets.of_user(home, person.known_as(submission.get("user"))).read() | submission.get(
                "secrets", {}
            )
            diff = git["diff"]
            for text in secret_texts({**secrets, SECRETS_VARIABLE: " ".join(secrets)}):
                diff = diff.replace(text, HIDDEN)
            record["git"] = git | {"diff": diff}
        if "PYTHONPATH" in variables:
            entries = (Path(code["root"], entry) for entry in variables["PYTHONPATH"].split(os.pathsep))
            inside = (
                entry.relative_to(code["root"]) if entry.is_relative_to(code["root"]) else entry for entry in entries
            )
            variables["PYTHONPATH"] = os.pathsep.join(map(str, inside))
    write_json(folder.submission_file, record | {"environment": variables})
    return variables


def stage_weights(folder: RunFolder, model: ModelSpec, warm_start: Checkpoint | None) -> None:
    for number, name in enumerate(model.weight_files):
        require_allowed(name)
        folder.inputs.mkdir(exist_ok=True)
        try:
            if Path(name).exists() and not Path(name).is_file():
                raise StokerError(f"model: expected a file of weights, but {name} is not a file. Check the path.")
            copy = folder.inputs / f"{number}-{Path(name).name}"
            with whole_content(Path(name)) as (_, parts), copy.open("wb") as file:
                file.writelines(parts)
            sync(copy)
        except OSError as error:
            if is_disk_full(error):
                raise
            raise StokerError(f"model: cannot read the weights {name} ({error.strerror}). Check the path.") from None
    adopt_history(folder, map(Path, filter(None, [model.folder, *model.weight_files])))
    if warm_start:
        hand_on(warm_start.path, folder.warm_start)


def keep_model_folder(home: Home, path: str, holder: str) -> None:
    """A Transformers model is too large to copy for each run, which keeps its fingerprint instead."""
    require_allowed(path)
    if not os.path.isfile(f"{path}/config.json"):  # noqa: PTH113 (Path.is_file raises where access is denied)
        raise StokerError(f"model: there is no config.json in {path}. Give a folder that save_pretrained wrote.")
    if upload := UploadFolder.holding(home, path):
        upload.keep_for(holder)


def _stage_files(
    home: Home,
    person: Person,
    folder: RunFolder,
    code: CodeUpload,
    holder: str,
    share: Sequence[str],
    awaited: Sequence[str],
) -> dict[str, object]:
    sent = UploadFolder.find(home, person.name, code["upload"]).whole()
    # Nothing writes to a snapshot, so it shares its files with the upload, and with other runs of the same code.
    _copy_code(sent, folder.snapshot, link_or_copy)
    linked, uploaded = _with_awaited(folder.snapshot, code, awaited), []
    files = _copy_code(folder.snapshot, folder.code)
    sync_all(f"{copy}/{name}" for copy in (folder.code, folder.snapshot) for name in files)
    if not guard.is_available():
        _require_copyable(linked, share)
    for name, target in linked.items():
        _link(folder, code["root"], name, target)
        if upload := UploadFolder.holding(home, target):
            upload.keep_for(holder)
            uploaded.append(name)
    view: CodeView = {
        "root": code["root"],
        "files": len(files),
        "bytes": sum(status.st_size for status in files.values()),
        "linked": [name for name in linked if name not in uploaded],
        "uploaded": uploaded,
        "left_out": code.get("left_out", []),
    }
    if beside := code.get("beside"):
        others = _copy_code(UploadFolder.find(home, person.name, beside["upload"]).whole(), folder.beside)
        sync_all(f"{folder.beside}/{name}" for name in others)
        view["beside"] = beside["folders"]
        for name, path in list(files_under(folder.beside)):
            if is_under(f"/{name}", awaited) and not is_under(code["root"], awaited):
                path.unlink()
    return {
        "code": view,
        "copied": {name: status.st_mtime_ns for name, status in files.items()},
        "links": linked,
        "unfrozen": {name: digest for name, target in linked.items() if (digest := digest_of_settings(Path(target)))},
        "is_here": code.get("is_here", False),
        "awaits_root": is_under(code["root"], awaited),
    }


def _with_awaited(copy: Path, code: CodeUpload, awaited: Sequence[str]) -> dict[str, str]:
    """The links, with one in place of each copy that an earlier run is yet to change."""
    root, linked = code["root"], dict(code["linked"])
    names = [os.path.relpath(path, root) for path in awaited if path != root and is_under(path, [root])]
    if is_under(root, awaited):
        names = [name for name, _ in files_under(copy) if not name.endswith((".py", ".sh"))]
    for name in sorted(names):
        if not is_under(name, linked):
            linked = {other: target for other, target in linked.items() if not is_under(other, [name])}
            links.cleared(copy / name)
            linked[name] = f"{root}/{name}"
    return linked


def _require_copyable(linked: dict[str, str], share: Sequence[str]) -> None:
    private = {name: target for name, target in linked.items() if not is_under(target, share)}
    if not layout.is_small(private.values()):
        large = [name for name, target in private.items() if not layout.is_small([target])] or list(private)
        raise StokerError(
            f"This server cannot keep a run's writes from {', '.join(large)}: that needs Linux 5.9 or newer with "
            f"seccomp, and over {layout.MOST_COPIED_BYTES >> 30} GB is not copied for each run. "
            f"If the run may read and write there in place, add share={','.join(large)}"
        )


def _copy_code(
    source: Path, target: Path, how: Callable[[str, str], object] = shutil.copy2
) -> dict[str, os.stat_result]:
    """Returns each file's status, by its name within `target`. They are yet to be synced."""
    files: dict[str, os.stat_result] = {}
    size, top = 0, f"{target}/"

    def copy(original: str, name: str) -> None:
        nonlocal size
        status = os.lstat(original)
        if (size := size + status.st_size) > MAX_CODE_BYTES or len(files) == MAX_CODE_FILES:
            raise StokerError(f"The code is over the limit of {MAX_CODE_BYTES >> 20} MB in {MAX_CODE_FILES:,} files.")
        how(original, name)
        files[name.removeprefix(top)] = status

    shutil.copytree(source, target, copy_function=copy, dirs_exist_ok=True)
    return files


def _link(folder: RunFolder, root: str, name: str, target: str) -> None:
    work = layout.place_of(folder, root)
    link, top = (Path(os.path.normpath(work / name)), folder.workspace)
    if not name.startswith("../"):
        link, top = folder.code / name, folder.code
    try:
        is_misplaced = top == folder.workspace and (work.is_relative_to(link) or link.is_relative_to(work))
        if ".." in link.parts or is_misplaced or not link.parent.resolve().is_relative_to(top):
            raise ValueError("it is outside the code's folder")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    except (ValueError, OSError) as error:
        if is_disk_full(error):
            raise
        raise StokerError(f"Cannot link {name!r}: {error}.") from None
