"""Any table as rows of text: CSV and its kin, a spreadsheet, JSON Lines or Parquet."""

import codecs
import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from stoker.datasets.names import some
from stoker.datasets.sources.encodings import ANSI, encoding_note, guess_encoding
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.walk import is_image
from stoker.runtime.errors import NotFoundError, StokerError

if TYPE_CHECKING:
    from _csv import Reader

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list", *_WORKBOOKS, ".jsonl", ".ndjson", ".parquet")
DELIMITERS = "\t;,|"
LONGEST_LINE = 10_000_000
# The rows from which a table's form is told.
HEAD = 100
_MOST_FOR_KEYS = 10_000

csv.field_size_limit(LONGEST_LINE)


class Record(NamedTuple):
    line: int
    """Where it starts, from 1."""
    cells: list[str]


def bad_line(location: str, line: int, problem: str) -> StokerError:
    return StokerError(f"{location}, line {line}: {problem}")


@lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """`File name`, `file_name` and `FileName` are one heading."""
    return re.sub(r"[\s_-]", "", heading.casefold())


class Sheet:
    """A table in a file, which is read anew for each pass. Its suffix gives its format.

    Args:
        location: A path or an S3 address.
        encoding: That of a text file that is not UTF-8. By default it is guessed, with a note.
        headings: Names that a column is likely to have. They tell the header from titles above it.
        opener: Gives the bytes, for a file that is not at `location`.

    Attributes:
        notes: What was guessed or passed over while reading, as sentences.

    Raises:
        StokerError: From any method, for a file that cannot be read. It names the line where there is one.

    Example:
        >>> sheet = Sheet("/data/reviews.xlsx", headings=["text", "label"])
        >>> texts = [cells[sheet.columns("text")[0]] for line, cells in sheet.rows()]
    """

    def __init__(
        self,
        location: str,
        encoding: str | None = None,
        *,
        headings: Collection[str] = (),
        opener: Callable[[], BinaryIO] | None = None,
    ) -> None:
        self.location, self.notes = location, list[str]()
        self._named_encoding, self._headings, self._opener = encoding, set(map(plain, headings)), opener
        self.has_keys = location.lower().endswith((*_JSON, ".parquet"))
        self.is_delimited = not self.has_keys and not location.lower().endswith(_WORKBOOKS)

    @property
    def header(self) -> list[str]:
        """The first full row, or the keys of JSON objects. A table without a header loses its first row to this."""
        return self._header.cells

    def columns(self, *names: str) -> list[int]:
        """The places of the columns that have these headings, however spelt, in the order of `names`."""
        return [place for name in names for place, cell in enumerate(self.header) if plain(cell) == plain(name)]

    def rows(self) -> Iterator[Record]:
        """Those under the header, each as wide as it. Blank rows and repeats of the header are passed over."""
        start, header = self._header
        for record in self.records():
            line, cells = record
            if line > start and cells != header:
                yield record if len(cells) == len(header) else Record(line, self.fitted(line, cells, len(header)))

    def fitted(self, line: int, cells: list[str], width: int) -> list[str]:
        """A row with `width` cells. A longer one is refused."""
        if any(cells[width:]):
            problem = f"found {len(cells)} cells, but expected {width}. Quote those that hold a delimiter."
            raise bad_line(self.location, line, problem)
        return (cells + [""] * width)[:width]

    def records(self) -> Iterator[Record]:
        """Every row that is not blank, titles and header too. Lists and objects in a cell are given as JSON."""
        rows: Iterable[tuple[int, Iterable[Any]]]
        if self.has_keys:
            keys = dict.fromkeys(key for _, each in islice(self.objects(), _MOST_FOR_KEYS) for key in each)
            rows = chain([(0, keys)], ((line, map(each.get, keys)) for line, each in self.objects()))
        else:
            rows = self.split(self.lines(), self.delimiter) if self.is_delimited else enumerate(self._worksheet, 1)
        as_text = str.strip if self.is_delimited else _as_text
        return (Record(line, cells) for line, values in rows if any(cells := list(map(as_text, values))))

    def objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row by its headings, with its line. JSON and Parquet keep their types, and other cells are text."""
        if not self.has_keys:
            yield from ((line, dict(zip(self.header, cells, strict=True))) for line, cells in self.rows())
            return
        for line, value in self._parquet() if self.location.lower().endswith(".parquet") else self._json():
            if not isinstance(value, dict):
                raise bad_line(self.location, line, f"expected an object in braces, but found {value!r:.80}.")
            yield line, value

    def lines(self) -> Iterator[tuple[int, str]]:
        """The numbered lines of a text file."""
        with io.TextIOWrapper(self._open(), encoding=self.encoding, errors="surrogateescape") as text:
            try:
                for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
                    if "\0" in line or (not line.isascii() and re.search("[\udc80-\udcff]", line)):
                        kind = "UTF-8" if self.encoding == "utf-8" else self.encoding
                        fix = "Save the file as UTF-8, or name its encoding with encoding=NAME."
                        raise bad_line(self.location, number, f"this is not {kind} text. {fix}")
                    if len(line) > LONGEST_LINE:
                        raise bad_line(self.location, number, f"longer than the limit of {LONGEST_LINE:,} characters.")
                    yield number, line.removeprefix("\ufeff")
            except UnicodeError:
                raise StokerError(f"{self.location} is not {self.encoding} text. Save it as UTF-8.") from None

    def split(self, lines: Iterator[tuple[int, str]], delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
        """Lines as cells. With no delimiter there is one column."""
        for number, line in lines:
            if '"' not in line or (delimiter in ("\t", None) and not self._is_quoted):
                yield number, line.split(delimiter or "\0")
                continue
            # A quoted cell may run on over the next lines, which the reader then takes for itself.
            record = chain([line.rstrip(" \n") + "\n"], (text for _, text in lines))
            try:
                yield number, next(_reader(record, delimiter or "\0", strict=True))
            except csv.Error as error:
                raise bad_line(self.location, number, f"a quoted cell is not closed properly ({error}).") from None

    @cached_property
    def delimiter(self) -> str | None:
        """The one that sets a known heading apart, or else cuts most rows alike. None unless it is delimited text."""
        head = [line for _, line in islice(self.lines(), HEAD) if line.strip()] if self.is_delimited else []
        if not head:
            return None

        def fit(delimiter: str) -> tuple[bool, float]:
            quoted = fit_of(_reader(head, delimiter))
            # Between tabs, a quotation mark may be text.
            return max(quoted, fit_of(line.split("\t") for line in head)) if delimiter == "\t" else quoted

        def fit_of(cut: Iterable[list[str]]) -> tuple[bool, float]:
            rows = [[cell.strip() for cell in row] for row in cut]
            widths = Counter(len(row) for row in rows if len(row) > 1)
            alike = max(widths.values(), default=0) / len(rows)
            return any(len(row) > 1 and self._is_known(row) for row in rows[:10]), alike

        best = max(DELIMITERS, key=fit)
        is_one_column = plain(head[0].strip().strip('"')) in self._headings and not fit(best)[0]
        return best if fit(best) > (False, 0.5) and not is_one_column else None

    @cached_property
    def _header(self) -> Record:
        head = list(islice(self.records(), HEAD))
        if not head:
            raise StokerError(f"{self.location} is empty.")
        usual = Counter(sum(map(bool, cells)) for _, cells in head).most_common(1)[0][0]
        # A column of row numbers has no heading.
        full = [row for row in head if sum(map(bool, row.cells[1:])) + 1 >= usual and any(row.cells[usual > 1 :])]
        # Further down, a cell such as `text` is more likely a label than a heading.
        top = [row for row in head if row <= (full or head)[:2][-1] and (usual == 1 or any(row.cells[1:]))]
        known = [row for row in top if self._is_known(row.cells)]
        header = head[0] if self.has_keys else (known or full or head)[0]
        if titles := [" ".join(filter(None, cells))[:80] for line, cells in head if line < header.line]:
            self.notes.append(f"Took {some(titles)} for a title in {self.location}.")
        return header

    def _is_known(self, cells: list[str]) -> bool:
        return not self._headings.isdisjoint(map(plain, cells))

    def _open(self) -> BinaryIO:
        if self._opener:
            return self._opener()
        store = store_for(self.location)
        if not store.find(self.location):
            raise NotFoundError(f"{self.location} does not exist, or is not a file. Check the path.")
        return store.open(self.location)

    @cached_property
    def encoding(self) -> str:
        """That of a text file."""
        with self._open() as file:
            with suppress(UnicodeDecodeError):
                deque(codecs.iterdecode(iter(partial(file.read, 1 << 20), b""), "utf-8"), 0)
                return "utf-8"
            if self._named_encoding:
                return self._named_encoding
            file.seek(0)
            content = file.read()
        # UTF-8 with a damaged line is refused at that line. Any other reading would garble the rest.
        readable = content.decode(errors="ignore")
        if len(readable.encode()) - len(readable) > len(content) - len(readable.encode()):
            return "utf-8"
        encoding = guess_encoding(content, ANSI, self.location)
        if not encoding.startswith("utf"):
            self.notes.append(encoding_note(content.decode(encoding, "replace"), encoding, self.location))
        return encoding

    @cached_property
    def _is_quoted(self) -> bool:
        """Spreadsheets quote cells between tabs too, but most programs write quotation marks as any others."""
        widths = [line.count("\t") + 1 for _, line in self.lines()]
        usual = max(widths[:HEAD], key=lambda width: (width > 1, widths[:HEAD].count(width)), default=1)
        lines = (line.rstrip(" \n") + "\n" for _, line in self.lines())
        reader, start = _reader(lines, "\t", strict=True), 0
        try:
            for row in reader:
                spanned, start = widths[start : reader.line_num], reader.line_num
                # Two stray marks would make one cell of all that lies between them, though each line is a whole row.
                if 1 < usual == spanned[0] == spanned[-1] and (len(spanned) > 1 or len(row) < usual):
                    return False
        except csv.Error:
            return False
        return True

    def _json(self) -> Iterator[tuple[int, Any]]:
        start = 1
        try:
            with self._open() as file:
                if file.read(64).decode(self.encoding, "ignore").lstrip("\ufeff \t\r\n").startswith("["):
                    file.seek(0)
                    text = file.read().decode(self.encoding, "replace").lstrip("\ufeff")
                    yield from enumerate(json.loads(text), 1)
                    return
                if self.location.lower().endswith(".json") and (labels := _labels_by_file(file)):
                    yield from enumerate(({"file": name, "label": label} for name, label in labels.items()), 1)
                    return
            for start, line in self.lines():
                if line.strip():
                    yield start, json.loads(line.rstrip())
        except (ValueError, RecursionError) as error:
            problem = f"this is not JSON ({getattr(error, 'msg', error)}). Write one object in braces on each line."
            raise bad_line(self.location, start + getattr(error, "lineno", 1) - 1, problem) from None

    def _parquet(self) -> Iterator[tuple[int, Any]]:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError:
            raise StokerError(f"Reading {self.location} needs pyarrow: pip install 'stoker[parquet]'") from None
        try:
            with self._open() as file:
                batches = parquet.ParquetFile(file).iter_batches(1024)
                yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
        except (ArrowException, OSError) as error:
            raise StokerError(f"{self.location} cannot be read as Parquet ({error}). Write it again.") from None

    @cached_property
    def _worksheet(self) -> list[list[Any]]:
        """The longest that is visible: the others tend to be notes and summaries."""
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            with self._open() as file, CalamineWorkbook.from_filelike(file) as book:
                names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
                sheets = [book.get_sheet_by_name(name, load_merged_cells=self.location[-3:] != "ods") for name in names]
        except CalamineError as error:
            raise StokerError(f"{self.location} cannot be read as a spreadsheet ({error}). Save it again.") from None
        if not (filled := [sheet for sheet in sheets if sheet.height]):
            return []
        longest = max(filled, key=lambda sheet: sheet.height)
        if others := [sheet.name for sheet in filled if sheet is not longest]:
            self.notes.append(f"Read the sheet '{longest.name}' of {self.location}, and not {some(others)}.")
        rows = longest.to_python(skip_empty_area=False)
        # A cell that is merged down a column holds for each of its rows.
        for (top, column), (bottom, _) in longest.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
        return rows


def _labels_by_file(file: BinaryIO) -> dict[str, Any]:
    """Empty unless the file is one JSON object, whose keys name images."""
    file.seek(0)
    with suppress(ValueError):
        if isinstance(whole := json.load(file), dict) and all(map(is_image, whole)):
            return whole
    return {}


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    # A spreadsheet stores every number as a float.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
