"""The conversations in a source's files."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from stoker.datasets.chats.shapes import EXPECTED, HEADINGS, Chat, Form, Unusable, is_plainly_one, read_row
from stoker.datasets.names import shown, some
from stoker.datasets.sources.sheets import HEAD, Sheet
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.walk import is_image
from stoker.datasets.text.files import Contents, is_document, split_files
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

# Fewer documents than this are cut into passages of about so many characters, so that some can be held out.
_FEW_DOCUMENTS, _PASSAGE = 20, 2000
_LEAST_WORDS_A_LINE = 5
_FORMS = {"chat": "a conversation", "completion": "a prompt and completion", "text": "plain text"}


class Entry(NamedTuple):
    path: str
    split: str | None
    chat: Chat
    group: str | None


def files_of(spec: DataSpec) -> list[tuple[str, str | None]]:
    """Each with the split that it gives. A folder without tables gives its .txt files."""
    store = store_for(spec.path)
    if (tables := split_files(spec)) or not store.is_folder(spec.path):
        return tables
    found = Contents.of(store, spec.path)
    return [(file.location, None) for file in (*found.tables, *found.documents) if is_document(file.path)]


def is_for_generation(spec: DataSpec) -> bool:
    """By its first rows. What cannot be read is left to the other families to explain."""
    with suppress(StokerError):
        for location, _ in split_files(spec)[:1]:
            sheet = Sheet(location, spec.encoding, headings=HEADINGS)
            if is_document(location):
                return _is_prose([line for _, line in islice(sheet.lines(), HEAD) if line.strip()])
            rows = [row for _, row in islice(sheet.objects(), 5)]
            return 2 * sum(map(is_plainly_one, rows)) > len(rows)
    return False


def _is_prose(lines: list[str]) -> bool:
    """And not a list of images, or a table."""
    words = [word for line in lines for word in re.split(r"[\s,;]+", line.strip())]
    is_labelled = 2 * sum(bool(re.search(r"\S\t|[\s,;]\d+$|^__label__", line.strip())) for line in lines) > len(lines)
    return len(words) >= _LEAST_WORDS_A_LINE * max(1, len(lines)) and not is_labelled and not any(map(is_image, words))


@dataclass
class Source:
    """All of it, read. Rows that cannot be learnt from are `skipped`, each with its path and the reason."""

    form: Form = "chat"
    entries: list[Entry] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, spec: DataSpec, most_rows: int | None = None) -> "Source":
        if not (files := files_of(spec)):
            raise StokerError(
                f"There is nothing to generate from in {spec.path}. Give a JSONL file or a table with {EXPECTED}; "
                "a folder with train.jsonl and test.jsonl; or .txt files."
            )
        source, read = cls(), list[tuple[Form, Entry]]()
        top = spec.path if files[0][0] != spec.path else posixpath.dirname(spec.path)
        for location, split in files[:most_rows]:
            sheet = Sheet(location, spec.encoding, headings=HEADINGS)
            rows = _passages(sheet, len(files) < _FEW_DOCUMENTS) if is_document(location) else sheet.objects()
            for line, row in islice(rows, most_rows):
                path = f"{shown(location.removeprefix(top.rstrip('/') + '/'))}:{line}"
                if spec.group and spec.group not in row:
                    raise StokerError(f"group: {path} has no column {spec.group!r}, only {some(list(row))}.")
                try:
                    form, chat = read_row(row)
                    read.append((form, Entry(path, split, chat, str(row[spec.group]) if spec.group else None)))
                except Unusable as reason:
                    source.skipped.append((path, str(reason)))
            source.notes += sheet.notes
        if not read:
            why = "{} cannot be used: {}".format(*source.skipped[0]) if source.skipped else "It is empty"
            raise StokerError(f"There is nothing to learn from in {spec.path}. {why}.")
        forms = Counter(form for form, _ in read)
        # Among conversations, a prompt and its completion are a short one.
        source.form = "chat" if "chat" in forms and forms["text"] < len(read) / 2 else forms.most_common(1)[0][0]
        for form, entry in read:
            if (form == "text") == (source.form == "text"):
                source.entries.append(entry)
            else:
                source.skipped.append((entry.path, f"it is {_FORMS[form]}, and most rows are {_FORMS[source.form]}"))
        return source


def _passages(sheet: Sheet, is_cut: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    """A passage ends with a paragraph, or where there are none, with a line."""
    first, size, lines = 1, 0, list[str]()
    for number, line in sheet.lines():
        lines.append(line)
        size += len(line)
        if is_cut and size >= _PASSAGE * (2 if line.strip() else 1):
            yield first, {"text": "".join(lines).strip("\n")}
            first, size, lines = number + 1, 0, []
    if (rest := "".join(lines).strip("\n")) or first == 1:
        yield first, {"text": rest}
