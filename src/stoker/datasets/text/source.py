"""Labelled texts as a source, which the tasks read as they read one of images."""

import hashlib
import json
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from stoker.datasets.names import counted, some
from stoker.datasets.sources.entries import Entry, Place, Shelf
from stoker.datasets.sources.sheets import Sheet
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.trees import Tree
from stoker.datasets.sources.walk import File
from stoker.datasets.text.files import Contents, TextFiles, is_document
from stoker.datasets.text.inputs import whole_text
from stoker.datasets.text.tables import TextTable
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

_TABLE_KEYS = ("text_column", "label_column", "labels", "val_list", "test_list")
_NO_CLASS = re.compile(r"unsup(ervised)?|unlabell?ed", re.IGNORECASE)


def digest(texts: Sequence[str]) -> str:
    """The same for texts that differ only in case and spacing."""
    plain = "\0".join([" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts])
    return hashlib.blake2b(plain.encode(errors="replace"), digest_size=16).hexdigest()


def _entry(path: str, texts: list[str], shelf: Shelf, group: str | None, is_stamped: bool) -> Entry:
    """A text has no other place to be fetched from, so its location is itself, as JSON."""
    # JSON can hold half of a surrogate pair, which nothing can show.
    texts = [text.encode(errors="replace").decode() for text in texts]
    file = File(path, json.dumps(texts), sum(map(len, texts)), digest(texts) if is_stamped else "")
    return Entry(file, shelf, group, None if all(texts) else "the text is empty")


class Tables:
    """One table, or one for each split."""

    noun = "text"

    def __init__(self, files: TextFiles, texts: Sequence[str], labels: Sequence[str], is_stamped: bool) -> None:
        """`texts` and `labels` name columns, for a table that has them all and unless the spec names others."""
        self._spec = spec = files.spec
        self._files, self._labels, self._is_stamped = files, labels, is_stamped
        self.text_columns = list(texts)
        self.notes: list[str] = []
        self.columns: list[str] | None = None
        self.delimiter: str | None = None
        self.first_use: dict[str, tuple[str, int]] = {}
        self.names_file = Sheet(spec.labels, spec.encoding) if spec.labels else None

    def entries(self) -> Iterator[Entry]:
        tables = [(TextTable(self._files, location), split) for location, split in self._files.tables()]
        self._read_first(tables[0][0])
        for table, split in tables[1:]:
            if table.location != self._spec.test_list and split == "test" and not table.has_labels(self.columns or ()):
                self.notes.append(f"Left out {table.location}, which has no labels. `stoker predict` answers for it.")
                tables.remove((table, split))
        is_split = {split for _, split in tables} != {"train"}
        for table, split in tables:
            yield from self._read(table, split if is_split else None)

    def place(self, shelves: Counter[Shelf]) -> dict[Shelf, Place]:
        return {shelf: Place(shelf[0] or None, shelf[1]) for shelf in shelves}

    def fetch(self, locations: Sequence[str]) -> Sequence[str | bytes]:
        return locations

    def _read_first(self, table: TextTable) -> None:
        texts = table.find_texts(self.text_columns)
        columns = table.find_others(texts, self._labels)
        if not columns.labels:
            raise StokerError(
                f"{table.location} has texts but no labels. Add a column 'label', or name one with label_column=NAME. "
                "To learn to write texts, set task=generation."
            )
        self.text_columns, self.columns = ([table.header[at] for at in each] for each in (texts, columns.labels))
        self.delimiter, self.notes = table.sheet.delimiter, list(columns.notes)
        name = posixpath.basename(table.location)
        for split in ("val", "test") if len(self._files.tables()) == 1 else ():
            other = posixpath.join(posixpath.dirname(table.location), name.replace("train", split))
            with suppress(StokerError):
                if other != table.location and self._files.find(other):
                    self.notes.append(
                        f"{posixpath.basename(other)} lies beside {name} unused. To use it, give their folder."
                    )

    def _read(self, table: TextTable, split: str | None) -> Iterator[Entry]:
        assert self.columns
        texts = table.find_texts(self.text_columns)
        columns = table.find_others(texts, self.columns)
        names = [table.header[at] for at in columns.labels]
        if len(texts) != len(self.text_columns) or (names != self.columns and len(names) * len(self.columns) != 1):
            wanted = some([*self.text_columns, *self.columns])
            raise StokerError(f"{table.location} lacks some of the columns {wanted}. Add them.")
        inside = table.location.removeprefix(f"{self._spec.path}/")
        name = posixpath.basename(inside) if inside == table.location else inside
        for line, cells, label, own, group in table.rows(texts, columns):
            self.first_use.setdefault(label, (table.location, line))
            yield _entry(f"{name}:{line}", cells, (own or split or "", label), group, self._is_stamped)
        self.notes += table.sheet.notes


class Documents(Tree):
    """A .txt file for each text, in a folder for each class."""

    noun = "text"

    def __init__(self, files: TextFiles, is_stamped: bool) -> None:
        spec = files.spec
        if key := next((key for key in _TABLE_KEYS if getattr(spec, key)), None):
            raise StokerError(f"{key} applies only to tables, and {spec.path} holds folders of .txt files.")
        super().__init__(store_for(spec.path), spec.path)
        self._texts, self._is_stamped = files, is_stamped
        self.text_columns: list[str] = []
        self.named_classes = set()

    def entries(self) -> Iterator[Entry]:
        guessed, unsorted = [], Counter[str]()
        for file in self._texts.contents.documents:
            sheet, shelf = self._texts.sheet(file.location), tuple(file.path.split("/")[:-1])
            if _NO_CLASS.fullmatch(shelf[-1]):
                unsorted["/".join(shelf)] += 1
                continue
            try:
                yield _entry(file.path, [whole_text(sheet)], shelf, None, self._is_stamped)
            except StokerError as error:
                yield Entry(file, shelf, problem=str(error).replace(file.location, "it"))
            guessed += sheet.notes
        if unsorted:
            self.notes.append(f"Left out {counted(unsorted.total(), 'text')} with no labels, in {some(unsorted)}.")
        if guessed:
            self.notes.append(f"Guessed the encoding of {counted(len(guessed), 'file')}. For one: {guessed[0]}")


def holds_documents(contents: Contents) -> bool:
    """Rather than a few files of notes beside a table or some images."""
    folders = {posixpath.dirname(file.path) for file in contents.documents}
    return len(contents.documents) > max(len(folders), 10 * contents.images) and not (
        len(folders) == 1 and contents.tables
    )


def text_files(spec: DataSpec) -> list[str]:
    """Those that an import of labelled texts or of chats may read, for a client to upload."""
    if (files := TextFiles(spec)).is_archive:
        return []
    listed = [file.location for file in (*files.contents.tables, *files.contents.documents)]
    # Where it is unclear which table is meant, the server is to say so.
    return [*filter(is_document, listed), *([location for location, _ in files.tables()] or listed)]


def open_texts(
    spec: DataSpec, texts: Sequence[str] = (), labels: Sequence[str] = (), *, is_stamped: bool = False
) -> Tables | Documents:
    """`texts` and `labels` are the columns that a trained model knows. If `is_stamped`, each text has its digest."""
    files = TextFiles(spec)
    if holds_documents(contents := files.contents):
        return Documents(files, is_stamped)
    if files.tables():
        return Tables(files, texts, labels, is_stamped)
    if contents.tables:
        raise StokerError(
            f"{spec.path} holds {some(file.path for file in contents.tables)}. Give the one that is meant, or name "
            "them after their splits, as in train.csv and test.csv."
        )
    raise StokerError(f"Found no texts at {spec.path}. Give a table, a JSONL file, or folders of .txt files.")
