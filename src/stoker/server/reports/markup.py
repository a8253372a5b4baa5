"""HTML in which all text is escaped unless it was made here."""

from collections.abc import Iterable
from html import escape

_VOID = ("meta", "img")


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: "str | Iterable[str]", **attributes: object) -> Markup:
    """An element. An attribute's underscores become hyphens, and a trailing one is dropped, as in `class_`."""
    named = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inner = "".join(part if isinstance(part, Markup) else escape(part, quote=False) for part in parts)
    return Markup(f"<{name}{named}>" if name in _VOID else f"<{name}{named}>{inner}</{name}>")
