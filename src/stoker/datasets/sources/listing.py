"""One table, and the files that its rows name."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from stoker.datasets.names import counted
from stoker.datasets.sources.cells import BETWEEN_COLUMNS, NO_VALUE
from stoker.datasets.sources.confinement import is_allowed, require_allowed
from stoker.datasets.sources.lookup import Lookup
from stoker.datasets.sources.sheets import Sheet, bad_line
from stoker.datasets.sources.tables import Row, Table
from stoker.datasets.sources.walk import File, is_junk
from stoker.runtime.folders import UPLOAD_ROOT
from stoker.spec.data import DataSpec

# A few missing files are lost images. More than this share means that the paths are wrong.
MOST_MISSING = 0.1
# What stands for the label in a test split whose labels are kept secret.
_WITHHELD = re.compile(r"-1|\?|unknown", re.IGNORECASE)


class Listing:
    """A table's rows, each with its file.

    Args:
        sheet: The table.
        spec: May name its columns, and the folder at which its paths start.
        lookup: Where its images are looked for. The files' paths start at its top if `is_found`.
        expected: The labels' columns, if the spec names none and the table has them all.
        split: That of rows which name none.
        is_found: Whether the table was found in or near the source, and not named by the user.
    """

    def __init__(
        self,
        sheet: Sheet,
        spec: DataSpec,
        lookup: Lookup,
        expected: Sequence[str],
        split: str | None,
        *,
        is_found: bool = False,
    ) -> None:
        self.table, self.location, self.split = Table(sheet, spec, lookup.knows, expected), sheet.location, split
        self._lookup, self._is_found = lookup, is_found
        self.root = spec.root or posixpath.dirname(self.location if is_found else spec.path)
        # A table beside the source may name the images of other folders too.
        self.is_outside = is_found and not self.location.startswith(f"{lookup.top}/")
        # A list that was uploaded with its images still names them by their paths on the sender's disk.
        above, root, _ = self.root.partition(f"/{UPLOAD_ROOT}")
        self._upload = root and above + root

    @cached_property
    def rows(self) -> list[tuple[Row, File | None]]:
        rows = [
            row._replace(path=path, split=row.split or self.split)
            for row in self.table.rows()
            if not _is_litter(path := self._from_root(row.path))
        ]
        found = [self._find(row.path) for row in rows]
        if self._is_found:
            pairs = [(row, self._from_top(file), file) for row, file in zip(rows, found, strict=True)]
            kept = [(row, inner or file) for row, inner, file in pairs if inner or not (file and self.is_outside)]
            rows, found = [row for row, _ in kept], [file for _, file in kept]
        if not all(found):
            found = self._match(rows, found)
        return [(row, file) for row, file in zip(rows, found, strict=True) if file or not self.is_outside]

    @cached_property
    def unlabelled_splits(self) -> set[str | None]:
        """Those whose rows all lack a label, as a competition's test split does."""
        labels = {(row.split, row.label) for row, _ in self.rows}
        labelled = {
            split
            for split, label in labels
            if not all(NO_VALUE.fullmatch(cell) or _WITHHELD.fullmatch(cell) for cell in label.split(BETWEEN_COLUMNS))
        }
        return {split for split, _ in labels if split == "test" and split not in labelled}

    def require_found(self) -> None:
        """Refuses a table whose paths are wrong."""
        missing = [row for row, file in self.rows if not file and row.split not in self.unlabelled_splits]
        for row in missing:
            require_allowed(self._locate(row.path).replace("\0", ""))
        if len(missing) > MOST_MISSING * len(self.rows):
            raise bad_line(
                self.location,
                missing[0].line,
                f"'{missing[0].path}' is not found from {self.root}. Of {counted(len(self.rows), 'listed image')}, "
                f"{len(missing):,} cannot be found. Mend the paths, or give the folder at which they start as "
                "root=FOLDER.",
            )

    def _match(self, rows: list[Row], exact: list[File | None]) -> list[File | None]:
        lookup = self._lookup
        if self._is_found:
            return lookup.match(self.location, rows, exact)
        # For the sake of a few lost files, only the folder that holds the others is listed.
        if exact.count(None) <= MOST_MISSING * len(rows):
            folders = {posixpath.dirname(self._locate(file.path)) + "/" for file in exact if file}
            if (shared := posixpath.commonprefix(list(folders)).rpartition("/")[0]).startswith(lookup.top):
                lookup = Lookup(lookup.files, shared)
        inner = [file and file._replace(path=self._locate(file.path).removeprefix(f"{lookup.top}/")) for file in exact]
        return [
            sure or (file and file._replace(path=f"{lookup.top}/{file.path}".removeprefix(f"{self.root}/")))
            for sure, file in zip(exact, lookup.match(self.location, rows, inner), strict=True)
        ]

    def _from_root(self, path: str) -> str:
        path = path.replace("\\", "/").removeprefix("./")
        return (self._upload + path if path.startswith("/") else path).removeprefix(f"{self.root}/")

    def _from_top(self, file: File | None) -> File | None:
        """With its path from the top of the source. None if it lies outside."""
        if not file:
            return None
        path, top = posixpath.normpath(self._locate(file.path)), posixpath.normpath(self._lookup.top)
        return file._replace(path=path.removeprefix(f"{top}/")) if path.startswith(f"{top}/") else None

    def _locate(self, path: str) -> str:
        return path if "://" in path else posixpath.join(self.root, path)

    def _find(self, path: str) -> File | None:
        """The file of that very name, whether the table and the disk store its accents in the same way or not."""
        for spelling in dict.fromkeys((path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))):
            if is_allowed(location := self._locate(spelling)) and (file := self._lookup.files.find(location)):
                return file._replace(path=spelling if self._is_found else path)
        return None


def _is_litter(path: str) -> bool:
    """What `find` lists beside the images. Hidden folders are not judged: a list may well point into one."""
    return is_junk(posixpath.basename(path)) or "__MACOSX/" in path or ".ipynb_checkpoints/" in path
