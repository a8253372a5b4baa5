"""The conversations in a source's files."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from stoker.datasets.chats.shapes import (
    EXPECTED,
    HEADINGS,
    Chat,
    Form,
    Unusable,
    from_columns,
    is_plainly_one,
    read_row,
)
from stoker.datasets.groups import NO_GROUP
from stoker.datasets.names import shown, some, split_named
from stoker.datasets.sources.sheets import HEAD, Sheet, plain
from stoker.datasets.sources.walk import is_image
from stoker.datasets.text.columns import named_columns, words_in
from stoker.datasets.text.files import TextFiles, is_document
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

# Fewer documents than this are cut into passages of about so many characters, so that some can be held out.
_FEW_DOCUMENTS, _PASSAGE = 20, 2000
_LEAST_WORDS_A_LINE = 5
_FORMS = {"chat": "a conversation", "completion": "a prompt and completion", "text": "plain text"}
Kept = TypeVar("Kept")


class Entry(NamedTuple, Generic[Kept]):
    path: str
    split: str | None
    chat: Kept
    group: str | None


def files_of(files: TextFiles) -> list[tuple[str, str | None]]:
    """Each with the split that it gives. A folder without tables gives its .txt files."""
    found = (*files.contents.tables, *files.contents.documents)
    return files.tables() or [(file.location, None) for file in found if is_document(file.path)]


def is_for_generation(spec: DataSpec) -> bool:
    """By its first rows. What cannot be read is left to the other families to explain."""
    with suppress(StokerError):
        files = TextFiles(spec)
        found = files.contents
        # Many texts side by side have nothing that could be their labels. A few may each hold a class's.
        is_flat = len(found.tables) >= _FEW_DOCUMENTS and not (found.images or found.documents)
        is_flat = is_flat and all(is_document(file.path) for file in found.tables)
        for location, _ in (files_of(files) if is_flat else files.tables())[:1]:
            sheet = files.sheet(location, HEADINGS)
            if is_document(location):
                return _is_prose([line for _, line in islice(sheet.lines(), HEAD) if line.strip()])
            rows = [row for _, row in islice(sheet.objects(), 5)]
            return 2 * sum(map(is_plainly_one, rows)) > len(rows)
    return False


def _is_prose(lines: list[str]) -> bool:
    """And not a list of images, or a table."""
    words = [word for line in lines for word in re.split(r"[\s,;]+", line.strip())]
    is_labelled = 2 * sum(bool(re.search(r"\S\t|[\s,;]\d+$|^__label__", line.strip())) for line in lines) > len(lines)
    is_wordy = max(len(words), sum(map(words_in, lines))) >= _LEAST_WORDS_A_LINE * max(1, len(lines))
    return is_wordy and not is_labelled and not any(map(is_image, words))


@dataclass
class Source(Generic[Kept]):
    """All of it, read. Rows that cannot be learnt from are `skipped`, each with its path and the reason."""

    form: Form = "chat"
    entries: list[Entry[Kept]] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Those that hold the prompt, where the spec names them.
    columns: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, texts: TextFiles, keep: Callable[[Chat], Kept], most_rows: int | None = None) -> "Source[Kept]":
        """`keep` gives what stays in memory of each conversation."""
        spec = texts.spec
        if not (files := files_of(texts)):
            raise StokerError(
                f"There is nothing to generate from in {spec.path}. Give a JSONL file or a table with {EXPECTED}; "
                "a folder with train.jsonl and test.jsonl; or .txt files."
            )
        source, read = cls(), list[tuple[Form, Entry[Kept]]]()
        top = spec.path if files[0][0] != spec.path else posixpath.dirname(spec.path)
        for location, split in files[:most_rows]:
            sheet = texts.sheet(location, HEADINGS)
            prompt, answer = _named(sheet, spec)
            source.columns = prompt if answer else []
            is_cut, group = len(files) < _FEW_DOCUMENTS, None if spec.group == NO_GROUP else spec.group
            rows = _passages(sheet, is_cut) if is_document(location) and not prompt else sheet.objects()
            name = shown(location.removeprefix(top.rstrip("/") + "/"))
            for line, row in islice(rows, most_rows):
                path = f"{name}:{line}"
                if group and group not in row:
                    raise StokerError(f"group: {path} has no column {group!r}, only {some(list(row))}.")
                try:
                    form, chat = read_row(from_columns(row, prompt, answer) if prompt else row)
                except Unusable as reason:
                    source.skipped.append((path, str(reason)))
                    continue
                whose = str(row[group]) if group else None
                read.append((form, Entry(path, split or _split_of(row), keep(chat), whose)))
            source.notes += sheet.notes
        if not read:
            why = "{} cannot be used: {}".format(*source.skipped[0]) if source.skipped else "It is empty"
            raise StokerError(
                f"There is nothing to learn from in {spec.path}. {why}. For columns of other names, give the prompt's "
                "as text_column=NAME and the answer's as label_column=NAME."
            )
        if all(entry.split == "train" for _, entry in read):
            # Such a column brings no splits.
            read = [(form, entry._replace(split=None)) for form, entry in read]
        forms = Counter(form for form, _ in read)
        # Among conversations, a prompt and its completion are a short one.
        source.form = "chat" if "chat" in forms and forms["text"] < len(read) / 2 else forms.most_common(1)[0][0]
        for form, entry in read:
            if (form == "text") == (source.form == "text"):
                source.entries.append(entry)
            else:
                source.skipped.append((entry.path, f"it is {_FORMS[form]}, and most rows are {_FORMS[source.form]}"))
        return source


def _named(sheet: Sheet, spec: DataSpec) -> tuple[list[str], str | None]:
    """The columns of the prompt and of the answer, as far as the spec names them."""
    prompt, answers = (
        [sheet.header[at] for at in named_columns(sheet.header, asked, key, sheet.location)] if asked else []
        for key, asked in (("text_column", spec.text_column), ("label_column", spec.label_column))
    )
    if len(answers) > bool(prompt):
        raise StokerError("label_column: for generation, name one column of answers, and the prompts' in text_column.")
    return prompt, answers[0] if answers else None


def _split_of(row: dict[str, Any]) -> str | None:
    return next((split_named(str(value)) for key, value in row.items() if plain(key) == "split"), None)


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
