"""What the values in a dataset's masks stand for. It is settled once, from all of them, and travels with the model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.boxes import IGNORE
from stoker.datasets.dense.class_files import ClassFile, parse_colour
from stoker.datasets.dense.mask_files import COLOUR, MOST_COUNTED, Census, RawMask, runs_of, strips, unpacked
from stoker.datasets.dense.noise import nearest, restored, true_values
from stoker.datasets.names import counted, natural_order, some
from stoker.runtime.errors import StokerError, did_you_mean

BACKGROUND = "background"
_VOID = re.compile(r"_*(void|ignored?|don'?t ?care|no ?data)_*", re.IGNORECASE)
_UNLABELLED = re.compile(r"un(label+ed|annotated|defined)", re.IGNORECASE)
_UNNAMED = re.compile(r"#[0-9A-F]{6}|-?\d+")
_VOC_VOID = COLOUR | 0xE0E0C0
_MOST_KEPT = 20_000
# No masks have more classes each, on average.
_MOST_IN_A_MASK = 30
_OVERLAP = 4
# A class with a smaller share of the pixels may be only the mark of those that nobody labelled.
_RARE = 0.02


@dataclass
class Legend:
    names: list[str]
    values: list[int]
    places: list[int]
    """For each of `values`, its place in `names`, or IGNORE."""
    form: Literal["exact", "noisy", "instances", "thousands"] = "exact"
    by_colour: bool = False
    """Whether a mask with a palette counts by its colours, and not by its indices."""
    layers: list[str] = field(default_factory=list)
    """The classes that have masks of their own."""
    ignored: list[str] = field(default_factory=list)
    """The names of the values that are no class."""

    @property
    def has_names(self) -> bool:
        """Whether any class is called by more than its value or its colour."""
        return not all(map(_UNNAMED.fullmatch, self.names))

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)

    def apply(self, mask: RawMask) -> NDArray[np.uint8]:
        result = np.empty(mask.values.shape, np.uint8)
        places, known = np.array(self.places, np.uint8), dict(zip(self.values, self.places, strict=True))
        for rows in strips(len(result), mask.values.shape[1]):
            above = min(rows.start, _OVERLAP)
            values = mask.values[rows.start - above : rows.stop + _OVERLAP]
            if self.by_colour and mask.palette is not None:
                values = mask.palette[values]
            if self.form == "noisy":
                strip = places[restored(values, self.values)]
            else:
                starts, lengths = runs_of(values)
                distinct, inverse = np.unique(starts, return_inverse=True)
                table = np.array(
                    [known.get(_class_value(each, self.form), IGNORE) for each in distinct.tolist()], np.uint8
                )
                strip = np.repeat(table[inverse], lengths).reshape(values.shape)
            result[rows] = strip[above:][: rows.stop - rows.start]
        return result


class Tally:
    """The censuses of all masks."""

    def __init__(self) -> None:
        # By whether palettes count by their colours.
        self.pixels: dict[bool, Counter[int]] = {False: Counter(), True: Counter()}
        self.inner: dict[bool, Counter[int]] = {False: Counter(), True: Counter()}
        # Which colours each index has had, and a mask that has each value.
        self.colours: defaultdict[int, set[int]] = defaultdict(set)
        self.examples: dict[int, str] = {}
        self.layers: set[str] = set()
        self.is_lossy = self.has_colour_masks = self.has_grey_masks = False
        # How many masks have the values 0 to N and no others, for each N. Any other mask counts under None.
        self.numberings: Counter[int | None] = Counter()
        # The sum of how many values each mask has, besides 0.
        self.objects = 0

    def add(self, census: Census, path: str, layer: str) -> None:
        self.layers.add(layer)
        self.is_lossy |= census.is_lossy
        if census.colours is None:
            self.has_colour_masks |= max(census.values) >= COLOUR
            self.has_grey_masks = True
        for index, colour in zip(census.values, census.colours or (), strict=False):
            self.colours[index].add(colour)
        for by_colour, values in ((False, census.values), (True, census.colours or census.values)):
            for value, pixels, inner in zip(values, census.pixels, census.inner, strict=True):
                if len(self.pixels[by_colour]) < _MOST_KEPT or value in self.pixels[by_colour] or inner:
                    self.pixels[by_colour][value] += pixels
                    self.inner[by_colour][value] += inner
                    self.examples.setdefault(value, path)
        objects = len(set(census.values) - {0})
        is_numbered = max(census.values) == objects or (objects >= MOST_COUNTED - 1 and max(census.values) < COLOUR)
        self.objects += objects
        self.numberings[objects if is_numbered else None] += 1

    def colour_of(self, value: int, by_colour: bool) -> int:
        return value if by_colour else min(self.colours.get(value, {value}))

    def is_numbered(self) -> bool:
        """Classes would not come in every mask as all the values up to some number, and that number differ so much."""
        counts = [count for count in self.numberings if count]
        is_regular = self.numberings[None] <= 0.1 * self.numberings.total() and not self.is_lossy
        if not is_regular or len(counts) < 3 or len(self.pixels[False]) == 256:
            return False
        return max(counts) >= 1.3 * min(counts) and (max(counts) >= 8 or len(counts) >= 5)

    def reads_by_colour(self) -> bool:
        """A palette's index is the class, unless a program that saved colours made up the palette for each file."""
        if self.has_colour_masks or not self.colours:
            return self.has_colour_masks
        indices, colours = len(self.pixels[False]), len(self.pixels[True])
        if self.has_grey_masks:
            return colours < indices
        pairs = sum(map(len, self.colours.values()))
        is_noise = indices > 16 and true_values(self.pixels[True], self.inner[True], is_lossy=False) is not None
        return (pairs > indices and pairs > colours) or is_noise


def settle(tally: Tally, class_file: ClassFile | None, ignore: list[str], notes: list[str]) -> Legend:
    by_colour = tally.reads_by_colour()
    pixels, form = _true_pixels(tally, by_colour, names=len(class_file.entries) if class_file else 0, notes=notes)
    has_colours = max(pixels) >= COLOUR
    values = sorted(pixels, key=lambda value: unpacked(value).tolist() if has_colours else value)
    names = {value: _spelt(value, has_colours) for value in values}
    if form == "instances":
        name = class_file.entries[-1].name if class_file and len(class_file.entries) < 3 else "object"
        names = {value: name if value else BACKGROUND for value in values}
    shown = {value: tally.colour_of(value, by_colour) for value in values}
    named = _named(values, shown, class_file, form == "noisy", notes) if class_file and form != "instances" else {}
    names |= named

    ignored = {} if "none" in ignore else _ignored_by_default(pixels, named, class_file, has_colours=has_colours)
    ignored |= dict.fromkeys(_asked_for(ignore, names, shown), "")
    for value, reason in ignored.items():
        share = pixels[value] / pixels.total()
        undo = " To learn it as a class, set ignore=none." if reason else ""
        notes.append(f"Ignoring '{names[value]}'{reason}, which covers {100 * share:.2g}% of the masks.{undo}")

    classes = list(dict.fromkeys(names[value] for value in values if value not in ignored))
    places = [IGNORE if value in ignored else classes.index(names[value]) for value in values]
    left_out = [names[value] for value in ignored]
    if len(classes) > 2 and not ignore:
        greys = [value for value in values if has_colours and value < COLOUR and value not in {*named, *ignored}]
        marks = [names[value] for value in greys if pixels[value] < _RARE * pixels.total()]
        notes += _hints(classes, marks, class_file)
    layers = sorted(tally.layers, key=natural_order) if len(classes) == 2 and len(tally.layers - {""}) > 1 else []
    if layers and "" not in layers:
        return Legend([BACKGROUND, *layers], values, places, form, by_colour, layers, left_out)
    return Legend(classes, values, places, form, by_colour, ignored=left_out)


def fit(legend: Legend, tally: Tally, ignore: list[str]) -> None:
    """Suits a model's legend to other masks, or refuses them if they have values which the model's had not."""
    pixels, inner = tally.pixels[legend.by_colour], tally.inner[legend.by_colour]
    places = dict(zip(legend.values, legend.places, strict=True))
    names = {value: _spelt(value, False) for value in (*places, *(value for value in pixels if inner[value]))}
    names |= {value: legend.names[place] for value, place in places.items() if place != IGNORE}
    shown = {value: tally.colour_of(value, legend.by_colour) for value in names}
    places |= dict.fromkeys(_asked_for([each for each in ignore if each not in legend.ignored], names, shown), IGNORE)
    legend.values, legend.places = list(places), list(places.values())
    if true := true_values(pixels, inner, is_lossy=tally.is_lossy):
        legend.form = "noisy"
        unknown = [value for value, is_near in zip(true, nearest(true, legend.values)[1], strict=True) if not is_near]
    else:
        unknown = [value for value in pixels if inner[value] and _class_value(value, legend.form) not in legend.values]
    if unknown:
        raise StokerError(
            f"The model does not know the mask values {some(_spelt(value, False) for value in unknown)}. Its masks had "
            f"{some(_spelt(value, False) for value in legend.values)}. Give masks with those, name these "
            "with labels=FILE, or leave them out with ignore=[VALUE]."
        )


def _asked_for(ignore: list[str], names: dict[int, str], shown: dict[int, int]) -> Iterator[int]:
    """The values that the user gave, by name, number or colour."""
    for asked in (each for each in ignore if each != "none"):
        colour = None if asked.lstrip("-").isdecimal() else parse_colour(asked)
        by_name = [value for value, name in names.items() if asked.casefold() in (name.casefold(), str(value))]
        if not (found := by_name or [value for value in names if shown[value] == colour]):
            hint = did_you_mean(asked, names.values())
            raise StokerError(f"ignore: the masks have no '{asked}', only {some(names.values())}.{hint}")
        yield from found


def _hints(classes: list[str], marks: list[str], file: ClassFile | None) -> Iterator[str]:
    if not file:
        yield (f"No file names the classes. To name them, give labels=FILE with lines such as '{classes[1]} road'.")
    if marks:
        yield (
            f"Black, grey or white often marks unlabelled pixels, and the masks have a little of {some(marks)}. "
            f"To neither learn nor score that, set ignore=[{','.join(marks)}]."
        )


def _true_pixels(tally: Tally, by_colour: bool, *, names: int, notes: list[str]) -> tuple[Counter[int], Any]:
    """How many pixels each class's value has, and the legend's form."""
    pixels, inner, result = tally.pixels[by_colour], tally.inner[by_colour], Counter[int]()
    is_unnamed = names < len(pixels) / 2
    wide = [value for value in pixels if 1000 <= value < 65535]
    if is_unnamed and tally.is_numbered():
        form = "instances"
    elif (by_colour or not tally.colours) and (true := true_values(pixels, inner, is_lossy=tally.is_lossy)):
        for value, place in zip(pixels, nearest(list(pixels), true)[0].tolist(), strict=True):
            result[true[place]] += pixels[value]
        if len(pixels) > len(true):
            spelt = some(_spelt(value, max(true) >= COLOUR) for value in sorted(true))
            notes.append(f"The masks have false values, from JPEG or from smooth resizing. Each became one of {spelt}.")
        return result, "noisy"
    elif any(value % 1000 == 1 for value in wide) and not any(255 < value < 1000 for value in pixels):
        form = "thousands"
        notes.append("The masks number their objects as class x 1000 + object. Only the class is kept.")
    elif len(pixels) > IGNORE or (is_unnamed and tally.objects > _MOST_IN_A_MASK * tally.numberings.total()):
        form = "instances"
    else:
        form = "exact"
    if form == "instances":
        notes.append(
            "Each object in the masks has a value of its own, so all but 0 became one class. If the values are "
            "classes, name them in classes.txt."
        )
    for value, count in pixels.items():
        # A slip of the brush is no class.
        if form == "exact" and value >= COLOUR and not inner[value] and count < 1e-5 * pixels.total():
            notes.append(
                f"Ignoring {counted(count, 'stray pixel')} of {_spelt(value, True)}, as in '{tally.examples[value]}'."
            )
        else:
            result[_class_value(value, form)] += count
    return result, form


def _class_value(value: int, form: str) -> int:
    if form == "instances":
        return min(value, 1)
    return value // 1000 if form == "thousands" and 1000 <= value < 65535 else value


def _spelt(value: int, as_colour: bool) -> str:
    return f"#{bytes(unpacked(value).tolist()).hex().upper()}" if as_colour or value >= COLOUR else str(value)


def _named(
    values: list[int], shown: dict[int, int], file: ClassFile, is_noisy: bool, notes: list[str]
) -> dict[int, str]:
    colours = {entry.colour: entry.name for entry in file.entries if entry.colour is not None}
    numbers, names = file.by_number(), [entry.name for entry in file.entries]
    plain = [value for value in values if value >= 0 and not (value == 255 and _are_indices(values))]
    named = {value: colours[shown[value]] for value in values if shown[value] in colours}
    if is_noisy and colours:
        places, is_near = nearest(values, list(colours))
        named = {
            value: list(colours.values())[at] for value, at, near in zip(values, places, is_near, strict=True) if near
        }
    if max(values) < COLOUR and len(named) < len(plain):
        if any(entry.value is not None for entry in file.entries) or set(plain) <= numbers.keys():
            named = {value: numbers[value] for value in values if value in numbers}
        elif plain[0] == 0 and (max(plain) == len(names) or len(plain) == len(names) + 1):
            # The list leaves out the background.
            others = range(1, len(names) + 1) if max(plain) == len(names) else plain[1:]
            named = {0: BACKGROUND} | {value: name for value, name in zip(others, names, strict=True) if value in plain}
        elif len(plain) == len(names):
            named = dict(zip(plain, names, strict=True))
    if unnamed := [value for value in plain if value not in named and value]:
        spelt = some(_spelt(value, max(values) >= COLOUR) for value in unnamed)
        notes.append(
            f"{file.path} has no name for {spelt}, which the masks have. To name them, give labels=FILE with lines "
            f"such as '{_spelt(unnamed[0], False)} road'."
        )
    return named


def _are_indices(values: list[int]) -> bool:
    others = [value for value in values if value not in (255, 65535)]
    return len(others) > 1 and max(others) < max(40, 2 * len(others))


def _ignored_by_default(
    pixels: Counter[int], named: dict[int, str], file: ClassFile | None, *, has_colours: bool
) -> dict[int, str]:
    """Each with its reason."""
    ignored = {}
    for value, count in pixels.items():
        name, share = named.get(value, ""), count / pixels.total()
        if (
            value < 0
            or (value == _VOC_VOID and not name)
            or (value in (255, 65535) and not name and _are_indices(list(pixels)))
        ):
            ignored[value] = ", the usual mark of unlabelled pixels"
        # Where it covers most of the masks, it is the background.
        elif len(pixels) > 2 and (_VOID.fullmatch(name) or _UNLABELLED.fullmatch(name)) and share < 0.5:
            ignored[value] = " because of its name"
        elif file and named and has_colours and not value and not name and share < _RARE:
            ignored[value] = f", the black that {file.path} does not list"
    return ignored
