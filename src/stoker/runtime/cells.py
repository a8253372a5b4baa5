"""Users' text in a CSV file."""

from __future__ import annotations

import re


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r\n]", cell) else cell
