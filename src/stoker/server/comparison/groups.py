"""Which runs belong in one row of a table."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from stoker.runtime.errors import StokerError, did_you_mean
from stoker.server.comparison.selection import Entry
from stoker.spec.repeats import SAME_RESULT, repeat_keys, without_repeats, without_seeds, written_seeds
from stoker.spec.search import identity
from stoker.spec.text import SHORT_FOR

# Where and how fast a run went, and how Stoker kept and watched it.
_LOGISTICS = {
    *SAME_RESULT,
    *("time_limit", "loader_workers", "share", "tensorboard"),
    *("resume_args", "checkpoints", "stop_signal"),
    *("resources.machine", "resources.cpus", "resources.memory", "resources.gpu_memory"),
}
# What a script's config says of where it writes, which differs in every run.
_BOOKKEEPING = re.compile(
    r"params\.(.*[._])?((out|output|log|logging|save|checkpoint|ckpt|root|work|run)_?dir|(run|exp)_(name|id)|timestamp)"
)
# Fewer on a command line, since nothing else would tell apart two `--ckpt_dir` that are read.
_DESTINATION = re.compile(
    r" (?:(?P<dash>--?)|\+*)(?:[\w.]*\.)?(?:(?:out|output|log|logging|save|work|run)[._-]?dir|run[_-]name)"
    r"(?(dash)[ =]|=)(?:'[^']*'|[^\s'-][^\s']*)(?![^\s'])"
)
Settings = dict[str, Any]


@dataclass
class Group:
    settings: Settings
    entries: list[Entry]

    @property
    def counted(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.shortfall]


@dataclass
class Grouping:
    keys: list[str]
    groups: list[Group]
    # The settings in which the runs of some group differ, and the seeds and folds in which they do.
    pooled: list[str]
    repeats: list[str]
    # All that tell any of the runs apart.
    varying: list[str]
    # How many runs have the same settings and seeds as an earlier one.
    duplicates: int


def group(entries: Sequence[Entry], by: Sequence[str]) -> Grouping:
    """By these keys, or else by every setting that differs, other than seeds and folds."""
    is_one_sweep = len({entry.fields["sweep"] for entry in entries}) == 1 and all(entry.point for entry in entries)
    draws = {entry.id: _draw(entry, is_one_sweep) for entry in entries}
    known = set[str]().union(*(entry.spec for entry in entries))
    idle = {key for key in known if key in _LOGISTICS or key.startswith("metrics.") or _BOOKKEEPING.fullmatch(key)}
    idle = idle.difference(*(entry.point for entry in entries if entry.point))
    settings = {entry.id: _settings(entry, draws[entry.id], idle, is_one_sweep) for entry in entries}
    if not is_one_sweep:
        _share_within_sweeps(entries, settings)
    varying = _varying(entries, settings)
    finest = _split(entries, varying, settings)
    # Different commands have different code, and that needs no column.
    rest = [key for key in varying if key != "code"]
    if rest != varying and len(coarser := _split(entries, rest, settings)) == len(finest):
        varying, finest = rest, coarser
    groups = finest
    if by:
        keys = {word: _key_for(word, entries) for word in by}
        found = {entry.id: {word: _look_up(entry, key) for word, key in keys.items()} for entry in entries}
        groups = _split(entries, list(keys), found)
    several = [each.counted for each in groups if len(each.entries) > 1]
    drawn = ([_hashable(draws[entry.id]) for entry in each.counted] for each in finest if len(each.entries) > 1)
    return Grouping(
        keys=list(dict.fromkeys(by)) or varying,
        groups=groups,
        pooled=_differing(varying, several, settings) if by else [],
        repeats=_differing({key: None for draw in draws.values() for key in draw}, several, draws),
        varying=varying,
        duplicates=sum(len(each) - len(set(each)) for each in drawn),
    )


def _draw(entry: Entry, is_one_sweep: bool) -> Settings:
    values, command = (is_one_sweep and entry.point) or entry.spec, entry.spec.get("command")
    draw = {key: values[key] for key in repeat_keys(values, command)}
    return draw | {"the command's seed": seeds} if command and (seeds := written_seeds(command)) else draw


def _settings(entry: Entry, draw: Settings, idle: set[str], is_one_sweep: bool) -> Settings:
    """Within one sweep, whatever else differs follows from the keys that it varies."""
    if is_one_sweep and entry.point:
        return {key: value for key, value in entry.point.items() if key not in draw}
    settings = entry.spec.copy()
    for key in (*(settings.keys() & idle), *draw):
        settings.pop(key, None)
    if "command" in settings:
        settings["command"] = _experiment(settings["command"])
        # Only in Stoker's loop do these choose the weights that are tested.
        settings.pop("best.metric", None)
        settings.pop("best.goal", None)
    if isinstance(gpus := settings.get("resources.gpus"), list):
        settings["resources.gpus"] = len(gpus)
    if entry.fields["code"]:
        settings["code"] = entry.fields["code"]
    if entry.fields["dataset"]:
        # One folder can give several versions, and one version has several names.
        settings = {"dataset": entry.fields["dataset"], **settings}
        settings.pop("data.path", None)
    return settings


def _experiment(command: str) -> str:
    """The command as all its repeats have it."""
    return _DESTINATION.sub("", without_seeds(command))


def _share_within_sweeps(entries: Sequence[Entry], settings: dict[str, Settings]) -> None:
    """The repeats of a sweep's setting stay together, whatever each has worked out or has yet to."""
    repeats = defaultdict(list)
    for entry in entries:
        if entry.point:
            point = without_repeats(entry.point, entry.spec.get("command"))
            repeats[entry.fields["sweep"], identity(point)].append(entry)
    for same in repeats.values():
        first, *others = (settings[entry.id] for entry in [each for each in same if not each.shortfall] or same)
        for other in others:
            first = first if other == first else {key: value for key, value in first.items() if other.get(key) == value}
        settings.update({entry.id: first for entry in same})


def _varying(entries: Sequence[Entry], settings: dict[str, Settings]) -> list[str]:
    """A run that has not finished may not have settled its defaults, so only the keys that it has speak for it."""
    finished = [settings[entry.id] for entry in entries if not entry.shortfall]
    unfinished = [settings[entry.id] for entry in entries if entry.shortfall]
    first: Settings = {}
    for each in (*finished, *unfinished):
        if not each.keys() <= first.keys():
            first |= {key: value for key, value in each.items() if key not in first}
    differing = {
        key for key, value in first.items() if any(each.get(key, value) != value for each in settings.values())
    }
    partial = {key for key in first if any(key not in each for each in finished)}

    def is_implied(key: str) -> bool:
        """As `optimizer.betas` is by `optimizer.name`."""
        name = f"{key.partition('.')[0]}.name"
        pairs = {(each.get(name), key in each) for each in finished} if name in differing else ()
        return bool(pairs) and len(pairs) == len(dict(pairs)) and not key.startswith("params.")

    return [key for key in first if key in differing or (key in partial and not is_implied(key))]


def _split(entries: Iterable[Entry], keys: Sequence[str], settings: dict[str, Settings]) -> list[Group]:
    groups: dict[Hashable, Group] = {}
    for entry in entries:
        values = list(map(settings[entry.id].get, keys))
        if (same := tuple(map(_hashable, values))) not in groups:
            groups[same] = Group(dict(zip(keys, values, strict=True)), [])
        groups[same].entries.append(entry)
    return list(groups.values())


def _differing(keys: Iterable[str], groups: Sequence[Sequence[Entry]], values: dict[str, Settings]) -> list[str]:
    return [
        key
        for key in keys
        if any(values[entry.id].get(key) != values[each[0].id].get(key) for each in groups for entry in each[1:])
    ]


def _hashable(value: Any) -> Hashable:
    # True is not 1.
    return (repr(value),) if isinstance(value, list | dict | bool) else value


def _key_for(word: str, entries: Sequence[Entry]) -> str:
    """A key may be shortened as in a spec, or to its last part if only one key ends so."""
    known: set[str] = set()
    for entry in entries:
        known.update(entry.spec, entry.fields, entry.point or ())
    meant = {"tag": "tags", "data": "dataset"}.get(word, f"{word}.{SHORT_FOR.get(word)}")
    if not entries or word in known:
        return word
    ending = [meant] if meant in known else sorted(key for key in known if key.endswith(f".{word}"))
    if len(ending) == 1:
        return ending[0]
    hint = f" Did you mean {' or '.join(map(repr, ending))}?" if ending else did_you_mean(word, known)
    hint = hint or did_you_mean(word, (key.rpartition(".")[2] for key in known))
    raise StokerError(f"by: none of these runs has a setting named {word!r}.{hint}")


def _look_up(entry: Entry, key: str) -> Any:
    if key == "command" and key in entry.spec:
        return _experiment(entry.spec[key])
    for values in (entry.fields, entry.point or {}, entry.spec):
        if key in values:
            return values[key]
    return entry.spec.get(f"{key}.{SHORT_FOR.get(key)}")
