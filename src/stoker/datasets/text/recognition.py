"""Whether a source holds labelled texts. In doubt it is left to the images, whose messages say what is expected."""

import posixpath
import re
from contextlib import suppress
from itertools import islice

from stoker.datasets.sources.sheets import plain
from stoker.datasets.sources.stores import store_for
from stoker.datasets.sources.walk import is_image
from stoker.datasets.text.columns import HEADINGS
from stoker.datasets.text.files import TextFiles
from stoker.datasets.text.source import holds_documents
from stoker.datasets.text.tables import TextTable
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec

# A table may lie in a home folder, all of which is not to be listed.
_MOST_NEIGHBOURS = 2000


def recognises(spec: DataSpec) -> bool:
    if spec.text_column or spec.root:
        return bool(spec.text_column)
    with suppress(StokerError):
        files = TextFiles(spec)
        if files.is_one_file:
            return any(_holds_texts(files, location) for location, _ in files.tables()[:1])
        contents = files.contents
        tables = [file for file, _ in contents.by_split()] or ([] if contents.images else contents.tables)
        return holds_documents(contents) or any(_holds_texts(files, file.location) for file in tables[:1])
    return False


def _holds_texts(files: TextFiles, location: str) -> bool:
    try:
        table = TextTable(files, location)
    except StokerError:
        # Importing it says what is wrong with it.
        first = "".join(line for _, line in islice(files.sheet(location).lines(), 1))
        return not HEADINGS.isdisjoint(map(plain, re.split(r'[,;\t|"]', first)))
    return (table.says_texts or table.reads_like_texts) and not (table.names_images or _names_neighbours(table))


def _names_neighbours(table: TextTable) -> bool:
    """Whether a column names images near the table, without their suffixes."""
    stems = set()
    with suppress(StokerError):
        for file in islice(store_for(table.location).walk(posixpath.dirname(table.location)), _MOST_NEIGHBOURS):
            if is_image(file.path):
                stems.add(posixpath.splitext(posixpath.basename(file.path))[0])
    # Rows are numbered like many a folder of images, so where the texts are called so, numbers prove nothing.
    names = {stem for stem in stems if not (stem.isdecimal() and "text" in map(plain, table.header))}
    columns = [set(cells) for cells in zip(*table.sample, strict=True)]
    return any(
        len(cells) == len(table.sample) and 2 * len(cells & names) > min(len(cells), len(names)) for cells in columns
    )
