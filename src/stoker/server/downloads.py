"""What downloads are called."""

import re
from urllib.parse import quote

from stoker.store.tables import RunRow, SweepRow

# Even in letters of four bytes, the whole name then fits a file system.
_MOST_LETTERS = 48


def file_stem(row: RunRow | SweepRow) -> str:
    """Its name, as any system can store it, and its id, since runs often share a name."""
    words = re.sub(r"[^\w.]+", "-", row.name)
    return f"{words.strip('-.')[:_MOST_LETTERS]}-{row.id}".lstrip("-")


def attachment(file_name: str) -> dict[str, str]:
    """The header that has a browser save an answer under this name."""
    # `curl -OJ` knows only the first form.
    named = f'filename="{file_name}"' if quote(file_name) == file_name else f"filename*=utf-8''{quote(file_name)}"
    return {"Content-Disposition": f"attachment; {named}"}
