"""Classes that are written in the files' names, as in cat.0.jpg and dog.0.jpg."""

import re
from collections import Counter

from stoker.datasets.names import composed, split_named

_WORDS = r"[^\W\d_]+(?:[\W_]+[^\W\d_]+)*"
# The words before a name's first number or code, or else after its last: `great_dane_12`, `cat12`, `IMG_7_cat`.
# In `cat_b1234`, the `b` belongs to a hexadecimal code.
_FORMS = [
    re.compile(rf"({_WORDS})(?:[\W_]+[^\W_]*\d.*|(?:(?<![a-f])|(?<=[a-z]{{3}}))\d+[\W_]*)", re.IGNORECASE),
    re.compile(rf".*\d[\W_]+({_WORDS})"),
]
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
    stem = composed(name).rpartition(".")[0]
    found = (match[1] for form in _FORMS if (match := form.fullmatch(stem)))
    return next((words for words in found if not _NO_CLASS.fullmatch(words) and not split_named(words)), "")


def are_classes(names: Counter[str]) -> bool:
    """`names` counts what `class_in_name` gave for the images to train on."""
    named = names.total() - names[""]
    kinds = len(names.keys() - {""})
    return kinds > 1 and named >= max(_NEARLY_ALL * names.total(), _LEAST_IN_A_CLASS * kinds)
