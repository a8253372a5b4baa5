"""The family of texts that a language model learns to write."""

import hashlib
import json
from collections import Counter, defaultdict
from itertools import compress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.chats.repeats import Digests, digest, identities
from stoker.datasets.chats.shapes import Chat
from stoker.datasets.chats.source import Entry, Source, files_of, is_for_generation
from stoker.datasets.families import Progress, Survey, family_name
from stoker.datasets.groups import NO_GROUP
from stoker.datasets.names import SPLITS
from stoker.datasets.sources.entries import Place
from stoker.datasets.sources.sheets import HEAD
from stoker.datasets.splits import shares_for
from stoker.datasets.text.extra import require_text_extra
from stoker.datasets.text.files import TextFiles
from stoker.datasets.text.store import Row, write_version
from stoker.datasets.units import save_units
from stoker.datasets.version import DATASET_FORMAT
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

FAMILY = TASK = "generation"
Dataset = ChatDataset

_KEYS = {"path", "task", "val", "test", "seed", "group", "encoding", "val_list", "test_list"}
_KEYS |= {"text_column", "label_column"}
# Unless the spec gives a share. Each example has many tokens to score, and costs half a training step's worth.
_MOST_HELD_OUT = {"val": 250, "test": 1000}


class _Staged(NamedTuple):
    """A conversation that waits in a file, as a line of JSON."""

    start: int
    digests: Digests


def recognises(spec: DataSpec) -> bool:
    return spec.task == TASK if spec.task or spec.label_column or spec.text_column else is_for_generation(spec)


def survey(spec: DataSpec) -> Survey:
    require_text_extra()
    options = {key: value for key, value in spec.dump().items() if key != "task"}
    if idle := sorted(options.keys() - _KEYS):
        raise StokerError(f"data.{idle[0]}: has no effect, since the task is {TASK}. Remove it.")
    Source.read(texts := TextFiles(spec), lambda chat: None, HEAD)
    files = files_of(texts)
    _shares(spec, {split for _, split in files})
    stamps = [(location, split, (file := texts.find(location)) and file.stamp) for location, split in files]
    described = json.dumps([DATASET_FORMAT, FAMILY, options, stamps], sort_keys=True)
    return Survey(hashlib.blake2b(described.encode(), digest_size=8).hexdigest(), None, TASK)


def build(spec: DataSpec, scratch: Path, previous_folder: Path | None, progress: Progress) -> Path:
    (folder := scratch / "version").mkdir()
    with (scratch / "staging").open("w+b") as staging:

        def stage(chat: Chat) -> _Staged:
            start = staging.tell()
            staging.write(f"{json.dumps(chat)}\n".encode())
            return _Staged(start, Digests.of(chat))

        source = Source.read(TextFiles(spec), stage)
        _write(folder, spec, source, staging, _splits_before(spec, previous_folder))
    progress(len(source.entries), len(source.entries))
    return folder


def _write(folder: Path, spec: DataSpec, source: Source[_Staged], staging: BinaryIO, before: dict[bytes, str]) -> None:
    entries, shares = source.entries, _shares(spec, {each.split for each in source.entries})
    keys = _unit_keys(spec, entries)
    splits = _deal(spec, entries, keys, shares, before)
    if "train" not in splits:
        raise StokerError(f"No example in {spec.path} is left to train on. Check its training file.")
    sizes, trained = Counter(splits), {key for key, split in zip(keys, splits, strict=True) if split == "train"}
    leaked = [split != "train" and key in trained for key, split in zip(keys, splits, strict=True)]
    manifest = {
        "family": FAMILY,
        "task": TASK,
        "form": source.form,
        "text_columns": source.columns,
        "options": spec.dump(),
        "shares": shares,
        "counts": {split: {"": sizes[split]} if sizes[split] else {} for split in SPLITS},
        "notes": source.notes + _leak_notes(Counter(compress(splits, leaked))),
    }
    _write_units(folder, keys, splits, leaked)

    def content(chat: _Staged) -> str:
        staging.seek(chat.start)
        return staging.readline()[:-1].decode()

    rows = (Row(split, entry.path, "", "", content(entry.chat)) for entry, split in zip(entries, splits, strict=True))
    write_version(folder, manifest, rows, source.skipped, _repeats(entries))


def _write_units(folder: Path, keys: list[bytes], splits: list[str], leaked: list[bool]) -> None:
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    in_order = sorted(range(len(keys)), key=lambda place: SPLITS.index(splits[place]))
    save_units(folder, [(numbers[keys[place]], 0, numbers[keys[place]], leaked[place]) for place in in_order], [""])


def _repeats(entries: list[Entry[_Staged]]) -> list[list[str]]:
    counts, copies = Counter(entry.chat.digests.whole for entry in entries), defaultdict(list)
    for entry in entries:
        if counts[whole := entry.chat.digests.whole] > 1:
            copies[whole].append(entry.path)
    return list(copies.values())


def _shares(spec: DataSpec, given: set[str | None]) -> dict[str, float]:
    return shares_for(spec, [Place(split, "") for split in given])


def _unit_keys(spec: DataSpec, entries: list[Entry[_Staged]]) -> list[bytes]:
    """The same for entries that belong on one side: those of a group, or else all that ask the same."""
    if spec.group in (None, NO_GROUP):
        keys = identities([entry.chat.digests for entry in entries])
    else:
        keys = [digest(entry.group) if entry.group else entry.chat.digests.asked for entry in entries]
    # The seed decides the order in which they are dealt.
    return [digest([spec.seed or 0, key.hex()]) for key in keys]


def _deal(
    spec: DataSpec, entries: list[Entry[_Staged]], keys: list[bytes], shares: dict[str, float], before: dict[bytes, str]
) -> list[str]:
    """Each entry's split. A unit stays where it was `before`."""
    splits = [entry.split or "train" for entry in entries]
    free = [place for place, split in enumerate(splits) if split == "train"]
    units = defaultdict(list)
    for place in free:
        units[keys[place]].append(place)
    wanted = {}
    for split in ("test", "val"):
        count = round(shares[split] * len(free)) or int(shares[split] > 0 and len(free) > 2)
        wanted[split] = count if getattr(spec, split) is not None else min(count, _MOST_HELD_OUT[split])
    spare = len(free)

    earlier = {
        key: max(before.get(entries[place].chat.digests.whole, "") for place in places)
        for key, places in (units.items() if before else ())
    }
    for key in sorted(units, key=lambda key: (not earlier.get(key), key)):
        size = len(units[key])
        split = earlier.get(key) or next((each for each, count in wanted.items() if 2 * count >= size), "train")
        if split != "train" and shares[split] and size < spare:
            wanted[split], spare = wanted[split] - size, spare - size
            for place in units[key]:
                splits[place] = split
    return splits


def _splits_before(spec: DataSpec, folder: Path | None) -> dict[bytes, str]:
    """Those of an earlier version that was split in the same way."""
    if not folder or family_name(folder) != FAMILY:
        return {}
    previous = ChatDataset(folder)
    if any(previous.options.get(key) != getattr(spec, key) for key in ("val", "test", "seed", "group")):
        return {}
    return {digest(chat): split for split in SPLITS for chat in previous.contents(split)}


def _leak_notes(leaked: Counter[str]) -> list[str]:
    """Only the splits that a source brings can have any, and they stay as they are."""
    return [
        f"{count:,} of the {split} examples also occur{'s' * (count == 1)} in train, which flatters the {split} scores."
        for split, count in leaked.items()
    ]
