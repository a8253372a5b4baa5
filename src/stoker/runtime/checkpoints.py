"""A run's checkpoints: each is whole or absent, and a manifest with checksums proves which."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.files import link_or_copy, read_json, require_format, sync, write_json

CHECKPOINT_FORMAT = 1
MANIFEST = "stoker-manifest.json"
WEIGHTS = "model.safetensors"
# The rest of the weights, where many are frozen. The file is shared with other checkpoints.
FROZEN_WEIGHTS = f"frozen-{16 * '[0-9a-f]'}.safetensors"
# What a data run's model needs beside its weights.
METADATA_FILE = "classifier.json"
# The entry of an exported file that holds the same.
METADATA_KEY = "stoker"
# Where a checkpoint carries the code of its network.
CODE_FOLDER = "code"
# Marks the copy of what a command saved by itself, and lists its files.
COPY_RECORD = "stoker-copy.json"
KEEP_NEWEST = 2
# The attempt in the mark of a checkpoint that a fork took from its parent.
INHERITED = 0
_SCRATCH = ".scratch-"
_DAMAGED = ".damaged"
# Before the name of a finished run's newest checkpoint. The file is empty, since the disk may be full.
_LAST = "last-was-"
_FROZEN_CURE = (
    "If these frozen weights are a pretrained model's, `stoker predict` or `stoker export` of the run fetches them "
    "again. Otherwise restore the file from a backup."
)


@dataclass(frozen=True)
class Mark:
    """Where a checkpoint stands in its run."""

    step: int
    attempt: int
    journal_offset: int
    # The `best` metric at this step, negated where more is better. None if it was not measured or not finite.
    cost: float | None = None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    mark: Mark
    digests: dict[str, str]

    def damage(self) -> str | None:
        """What is wrong with the files, if anything. Reads them all."""
        for name, digest in self.digests.items():
            if not (self.path / name).is_file():
                return f"{name} is missing"
            if _digest_file(self.path / name) != digest:
                return f"{name} does not match its checksum"
        return None

    def damaged_frozen_file(self) -> str | None:
        """The name of its file of frozen weights, if that is damaged. Other checkpoints share it."""
        frozen = {name: digest for name, digest in self.digests.items() if fnmatch(name, FROZEN_WEIGHTS)}
        return next(iter(frozen)) if replace(self, digests=frozen).damage() else None

    def require_whole(self) -> None:
        if damage := self.damage():
            cure = _FROZEN_CURE if self.damaged_frozen_file() else "Name another with @last or @STEP."
            raise StokerError(f"The checkpoint {self.path} is damaged: {damage}. {cure}")


class Checkpoints:
    """Folders are named `SERIAL-step-STEP`, so their names sort from oldest to newest."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def scratch(self) -> Path:
        """A new folder to write into. It is no checkpoint until `commit`."""
        self.path.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.path, prefix=_SCRATCH))

    def commit(self, scratch: Path, mark: Mark) -> Path:
        contents = sorted(scratch.rglob("*"))
        digests = {str(path.relative_to(scratch)): _digest_file(path) for path in contents if path.is_file()}
        for path in contents:
            sync(path)
        return self._seal(scratch, mark, digests)

    def inherit(self, checkpoint: Checkpoint) -> None:
        """Take another run's, by links to its files."""
        scratch = self.scratch()
        for name in checkpoint.digests:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(checkpoint.path / name, scratch / name)
        self._seal(scratch, Mark(checkpoint.mark.step, INHERITED, 0, checkpoint.mark.cost), checkpoint.digests)

    def _seal(self, scratch: Path, mark: Mark, digests: dict[str, str]) -> Path:
        body = {"mark": vars(mark), "digests": digests}
        write_json(scratch / MANIFEST, {"format": CHECKPOINT_FORMAT, "checksum": _digest_json(body), **body})
        target = scratch.rename(self.path / f"{self.newest_serial() + 1:06d}-step-{mark.step}")
        sync(self.path)
        sync(self.path.parent)
        return target

    def newest_serial(self) -> int:
        return max((int(path.name[:6]) for path in self.path.glob("[0-9]*-step-*")), default=0)

    def listed(self) -> list[Checkpoint]:
        """Those with a whole manifest, oldest first. Their files are not read."""
        return [checkpoint for checkpoint in map(_open, self._folders()) if checkpoint]

    def best(self) -> Checkpoint | None:
        return _best(self.listed())

    def select(self, which: str = "best") -> Checkpoint:
        """`best` (the newest, where nothing was scored), `last`, or a step."""
        listed = self.listed()
        if not listed:
            raise NotFoundError(f"Run {self.path.parent.name} has no checkpoint yet. Wait until it has saved one.")
        by_name = {str(checkpoint.mark.step): checkpoint for checkpoint in listed}
        by_name.update(best=_best(listed) or listed[-1], last=listed[-1])
        if which == "last" and (last := self._noted_last()) > listed[-1].path.name:
            raise NotFoundError(
                f"`stoker clean` has deleted the last checkpoint of run {self.path.parent.name}, from step "
                f"{step_of(last):,}. Use @best, which is from step {by_name['best'].mark.step:,}."
            )
        if which not in by_name:
            kept = ", ".join(f"@{name}" for name in by_name)
            raise NotFoundError(f"Run {self.path.parent.name} has no checkpoint @{which}. Use one of {kept}.")
        return by_name[which]

    def note_last(self) -> None:
        """Call it before deleting the newest, so that `last` never comes to mean an earlier one."""
        (self.path / f"{_LAST}{self.listed()[-1].path.name}").touch()

    def _noted_last(self) -> str:
        return max((path.name.removeprefix(_LAST) for path in self.path.glob(f"{_LAST}*")), default="")

    def verified(self, which: str = "best") -> Checkpoint:
        checkpoint = self.select(which)
        checkpoint.require_whole()
        return checkpoint

    def prune(self, keep_newest: int = KEEP_NEWEST) -> None:
        listed = self.listed()
        best = _best(listed)
        for checkpoint in listed[:-keep_newest]:
            if checkpoint is not best:
                # Renamed first, so that a crash cannot leave half a checkpoint under a checkpoint's name.
                shutil.rmtree(checkpoint.path.rename(self.path / f"{_SCRATCH}{checkpoint.path.name}"))

    def restore(self, *, expected: bool) -> tuple[Checkpoint | None, list[str]]:
        """The newest whole checkpoint, and what was wrong with each newer one. Those are set aside."""
        self.clear_scratch()
        damaged: dict[Path, str] = {}
        for folder in reversed(self._folders()):
            checkpoint = _open(folder)
            damage = checkpoint.damage() if checkpoint else "its manifest is missing or damaged"
            if damage is None:
                for path in damaged:
                    path.rename(path.with_name(path.name + _DAMAGED))
                return checkpoint, list(damaged.values())
            damaged[folder] = f"{folder.name}: {damage}"
        if damaged or expected:
            found = "; ".join(damaged.values()) or "they were deleted"
            raise StokerError(
                f"Every checkpoint in {self.path} is damaged ({found}). "
                "Restore one from a backup and resume, or submit the run again to start from zero."
            )
        return None, []

    def clear_scratch(self) -> None:
        for path in self.path.glob(f"{_SCRATCH}*"):
            shutil.rmtree(path, ignore_errors=True)

    def _folders(self) -> list[Path]:
        return sorted(path for path in self.path.glob("[0-9]*-step-*") if path.suffix != _DAMAGED)


def require_whole(folder: Path) -> None:
    """For a copy of a checkpoint, under any name."""
    if checkpoint := _open(folder):
        checkpoint.require_whole()


def split_checkpoint(reference: str) -> tuple[str, str | None]:
    """`RUN@best`, `RUN@last` and `RUN@STEP` as the run and the checkpoint. A name may hold an @ of its own."""
    run, _, which = reference.rpartition("@")
    return (run, which) if run and (which in ("best", "last") or which.isdecimal()) else (reference, None)


def step_of(folder_name: str) -> int:
    return int(folder_name.rpartition("-")[2] or 0)


def _best(listed: list[Checkpoint]) -> Checkpoint | None:
    scored = [checkpoint for checkpoint in listed if checkpoint.mark.cost is not None]
    return min(scored, key=lambda checkpoint: checkpoint.mark.cost or 0.0, default=None)


def _open(folder: Path) -> Checkpoint | None:
    try:
        manifest = read_json(folder / MANIFEST)
        require_format(manifest["format"], CHECKPOINT_FORMAT, folder)
        body = {"mark": manifest["mark"], "digests": manifest["digests"]}
        if manifest["checksum"] != _digest_json(body):
            return None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return Checkpoint(folder, Mark(**body["mark"]), body["digests"])


def _digest_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _digest_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
