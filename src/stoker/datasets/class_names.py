"""The file that names the classes of a list."""

import posixpath
import re
from collections.abc import Mapping

from stoker.datasets.labels import Found
from stoker.datasets.names import some
from stoker.datasets.sources.cells import WHOLE_NUMBER, tidy
from stoker.datasets.sources.sheets import Sheet, bad_line
from stoker.datasets.sources.tables import is_blank
from stoker.runtime.errors import StokerError, did_you_mean

_NUMBERED_NAME = re.compile(r"(\d{1,9})[\s,;:]+(\S.*)")


def name_classes(
    found: Found, first_use: Mapping[str, tuple[str, int]], notes: list[str]
) -> tuple[dict[str, str], list[str]]:
    """The class that each label in `first_use` stands for, and all classes in the order of the source's file."""
    file = found.source.names_file
    sheet = file if isinstance(file, Sheet) else Sheet(str(file), found.spec.encoding)
    location, by_number = sheet.location, _read_names(sheet)
    notes += sheet.notes
    order = list(by_number.values())
    known = set(order)
    by_name = not all(map(WHOLE_NUMBER.fullmatch, first_use))
    names = {}
    for label, (listed_in, line) in first_use.items():
        number = WHOLE_NUMBER.fullmatch(label)
        if by_name and label in known:
            names[label] = label
        elif number and int(number[1]) in by_number:
            names[label] = by_number[int(number[1])]
        else:
            raise bad_line(
                listed_in,
                line,
                f"the label '{label}' is not in {location}, which numbers its classes from {min(by_number)} to "
                f"{max(by_number)}. Mend the label, or add the class.{did_you_mean(label, known)}",
            )
    used = set(names.values())
    unused = [name for name in order if name not in used]
    if not by_name and unused == order[-1:]:
        # A heading would shift every name by one, and nothing later would show it.
        raise StokerError(
            f"{location} names one class more than the list uses. If its first line, '{order[0]}', "
            f"is a heading, remove that. Otherwise remove its last line, '{unused[0]}'."
        )
    if unused:
        notes.append(f"{posixpath.basename(location)} also names {some(unused)}, which no {found.source.noun} has.")
    return names, order


def _read_names(sheet: Sheet) -> dict[int, str]:
    """One name on each line, counted from 0; or a number and a name on each line."""
    location = sheet.location
    text = sheet.lines() if sheet.is_delimited else ((line, " ".join(cells)) for line, cells in sheet.records())
    lines = [(number, tidy(line)) for number, line in text if not is_blank(line)]
    if not lines:
        raise StokerError(f"{location} is empty. Write one class name on each line.")
    numbered = [match for _, line in lines if (match := _NUMBERED_NAME.fullmatch(line))]
    if len(numbered) == len({match[1] for match in numbered}) == len(lines):
        names = {int(match[1]): match[2] for match in numbered}
    else:
        names = dict(enumerate(line for _, line in lines))
    first_lines: dict[str, int] = {}
    for (number, _), name in zip(lines, names.values(), strict=False):
        if first_lines.setdefault(name, number) != number:
            raise bad_line(location, number, f"'{name}' is on line {first_lines[name]} too. Rename one of them.")
    return dict(sorted(names.items()))
