"""Whether a command has finished writing a save. Nothing marks that, so its files and the save before must tell."""

import re
import time
from pathlib import Path

from stoker.launch.supervisor.self_saving.formats import has_its_end
from stoker.launch.supervisor.self_saving.place import WEIGHTS, Save, numbered

# A file of an unknown format that has shrunk below this share of its last size is suspect.
_LEAST_SHARE = 0.75


def is_broken(save: Save, root: Path) -> bool:
    """It is plainly not whole."""
    names = _in_its_folder(save)
    # Transformers' Trainer writes its state last.
    if "checkpoint-is-incomplete.txt" in names or ("training_args.bin" in names and "trainer_state.json" not in names):
        return True
    return any(
        has_its_end(root / name) is False if size else WEIGHTS.search(name) or name.endswith(".json") or is_alone
        for is_alone in [len(save.files) == 1]
        for name, (size, _) in save.files.items()
    )


def lacks_something(save: Save, before: Save | None, root: Path) -> bool:
    """It has less than the save before it, or its last file is yet to be written over."""
    if before is None:
        names = _in_its_folder(save)
        return bool(names & {"config.json", "adapter_config.json"}) and "trainer_state.json" not in names
    sizes, sizes_before = _sizes(save), _sizes(before)
    if not sizes.keys() >= sizes_before.keys():
        return True
    if sizes.keys() == sizes_before.keys() and _last_written(save).isdisjoint(_last_written(before)):
        return True
    return any(
        size < _LEAST_SHARE * sizes_before.get(_shape(name), 0) and has_its_end(root / name) is None
        for name, (size, _) in save.regular.items()
    )


def is_like(save: Save, before: Save | None) -> bool:
    """It has the same files as the save before it."""
    return before is not None and _sizes(save).keys() == _sizes(before).keys()


def is_at_rest(save: Save) -> bool:
    """More time has passed since its last file than between its first and its last."""
    times = [modified for _, modified in save.regular.values()]
    return time.time_ns() - max(times) > max(times) - min(times)


def _in_its_folder(save: Save) -> set[str]:
    return {name[len(found[0]) + 1 :] for name in save.files if (found := numbered(name)) and found[0] != name}


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _sizes(save: Save) -> dict[str, int]:
    """Of shards, the smallest."""
    return {_shape(name): size for name, (size, _) in sorted(save.regular.items(), key=lambda item: -item[1][0])}


def _last_written(save: Save) -> set[str]:
    last = Save(save.regular).time
    return {_shape(name) for name, (_, modified) in save.regular.items() if modified == last}
