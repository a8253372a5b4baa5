"""Fetches a run's files into a folder, and loses nothing that is there."""

import filecmp
import os
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from urllib3.exceptions import HTTPError

from stoker.client.connection import segment
from stoker.runtime.errors import ConflictError, StokerError

if TYPE_CHECKING:
    from stoker.api.runs import FileView
    from stoker.client.results import ResultCalls

_LOG = "output.log"
_READ_BYTES = 2**16
_AGAIN = "Try again; what has arrived stays."


def fetch(
    client: "ResultCalls",
    run: str,
    checkpoint: str | None,
    folder: Path,
    on_bytes: Callable[[int, int], object] | None,
    *,
    force: bool,
) -> list[Path]:
    files: list[FileView] = client.call("GET", f"/runs/{segment(run)}/files", params={"checkpoint": checkpoint})
    sizes = {file["path"]: file["bytes"] for file in files}
    targets = {name: folder / name for name in (*sizes, _LOG)}
    if outside := [name for name, path in targets.items() if not path.resolve().is_relative_to(folder)]:
        raise StokerError(f"{outside[0]} would be written outside {folder}. Name another folder.")
    unchecked = set() if force else {name for name, path in targets.items() if os.path.lexists(path)}
    for name in sorted(unchecked):
        if not targets[name].is_file() or sizes.get(name) not in (None, targets[name].stat().st_size):
            _refuse(targets[name])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".stoker-") as scratch:
            # Nothing is put in place until all that is there already has proved to be the run's.
            waiting: list[tuple[Path, Path]] = []
            for name, arrived in _arrivals(client, run, checkpoint, sizes, Path(scratch), on_bytes):
                if name not in unchecked:
                    waiting.append((arrived, targets[name]))
                elif filecmp.cmp(arrived, targets[name], shallow=False):
                    unchecked.remove(name)
                    arrived.unlink()
                else:
                    _refuse(targets[name])
                while waiting and not unchecked:
                    source, target = waiting.pop()
                    target.parent.mkdir(parents=True, exist_ok=True)
                    source.replace(target)
    except (HTTPError, tarfile.TarError) as error:
        raise StokerError(f"The files of run {run} did not arrive whole ({error}). {_AGAIN}") from None
    except OSError as error:
        raise StokerError(f"Could not write to {folder}: {error.strerror}. Name another folder.") from None
    return list(targets.values())


def _arrivals(
    client: "ResultCalls",
    run: str,
    checkpoint: str | None,
    sizes: Mapping[str, int],
    scratch: Path,
    on_bytes: Callable[[int, int], object] | None,
) -> Iterator[tuple[str, Path]]:
    """Each listed file and then the log, once it is whole in `scratch`. The archive's names are never used as paths."""
    missing, total = set(sizes), sum(sizes.values())
    with (
        closing(client.files_as_tar(run, checkpoint)) as answer,
        tarfile.open(fileobj=answer, mode="r|", bufsize=_READ_BYTES) as archive,
    ):
        for number, member in enumerate(archive):
            if member.name in missing and (content := archive.extractfile(member)):
                with (arrived := scratch / str(number)).open("wb") as file:
                    while part := content.read(_READ_BYTES):
                        file.write(part)
                        if on_bytes:
                            on_bytes(len(part), total)
                missing.remove(member.name)
                yield member.name, arrived
    if missing:
        raise StokerError(f"Run {run} removed {min(missing)} while it was being fetched. {_AGAIN}")
    with (scratch / _LOG).open("w", encoding="utf-8") as log:
        log.writelines(part["text"] for part in client.log_parts(run))
    yield _LOG, scratch / _LOG


def _refuse(path: Path) -> NoReturn:
    raise ConflictError(
        f"{path} exists and is not the run's, so nothing was fetched. "
        "Name another folder with --output, or overwrite with --force."
    )
