"""Classes that are written in the files' names, as in cat.0.jpg and dog.0.jpg."""

import re
from collections import Counter

from stoker.datasets.names import composed, split_named

# Words before a number, or after one: `cat.0`, `great_dane_12`, `cat (3)`, `cat12`, `007_cat`.
_FORMS = re.compile(r"(?P<before>[^\W\d_]\D*?)[\W_]*\d[\d\W_]*|\d[\d\W_]*(?P<after>[^\W\d_]\D*)")
# What cameras and scanners call a file, and what names a person or a place rather than a class.
_NO_CLASS = re.compile(
    r"(img|image|dsc[a-z]?|dji|pxl|pict?|picture|gopr|mvimg|photo|foto|frame|scan|slice|screenshot|untitled|whatsapp"
    r"|mask|p|patient|subject|site|sample|copy)([\W_].*)?|(patient|subject|site).*",
    re.IGNORECASE,
)
_NEARLY_ALL = 0.9
_LEAST_IN_A_CLASS = 3


def class_in_name(name: str) -> str:
    """Empty if the name has none."""
    match = _FORMS.fullmatch(composed(name).rpartition(".")[0])
    words = (match["before"] or match["after"]) if match else ""
    return "" if _NO_CLASS.fullmatch(words) or split_named(words) else words


def are_classes(names: Counter[str]) -> bool:
    """`names` counts what `class_in_name` gave for the images to train on."""
    named = names.total() - names[""]
    kinds = len(names.keys() - {""})
    return kinds > 1 and named >= max(_NEARLY_ALL * names.total(), _LEAST_IN_A_CLASS * kinds)
