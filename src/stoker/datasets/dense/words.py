"""What the words in a path say: which files are masks, which belong together, and which split they are in."""

import re
from functools import lru_cache

from stoker.datasets.names import composed, split_named

_MASK = (
    r"[a-z]*?(masks?|labels?|annots?|annotations?|groundtruths?|segmentations?|trimaps?)"
    r"(class|object|(train)?ids?|images?|maps?|png)?(raw|aug)?"
    r"|gts?|gtfine|gtcoarse|seg|segs|segmaps?|anns?|anno|manual|truth|lbls?|targets?|contours?|semantic|instances?"
)
_IMAGE = r"[a-z]*images?|imgs?|photos?|pictures?|pics|jpe?gs?|rgb|raw|inputs?|originals?|frames?|scans?|sat|ims?"
_OTHER = r"ground|xmls?|txts?|jsons?|png|yolo|voc|kitti|labelme|colou?r|instanceids|binary|data"
_IS_MASK, _IS_IMAGE = re.compile(_MASK).fullmatch, re.compile(_IMAGE).fullmatch
_IS_ROLE = re.compile(f"{_MASK}|{_IMAGE}|{_OTHER}").fullmatch
# Masks of instances, and those that were coloured to be looked at, often come beside those of classes.
SECOND_CHOICE = re.compile(r"object|instance|colou?r|rgb|vis|overlay|preview")
# Converters add folders of images with their labels drawn in.
ILLUSTRATIONS = re.compile(r"(visuali[sz]ations?|overlays|previews)(/|$)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+|\d+")
_SPLIT_PREFIX = re.compile(r"^(train|val|test)(?=annot|mask|label|image)")


def words(text: str) -> list[str]:
    # Cityscapes and DRIVE have digits in these words, and CamVid's for a mask is a capital L.
    text = composed(text)
    text = f"{text[:-2]}_label" if text.endswith("_L") else text
    found = _WORD.findall(text.casefold().replace("leftimg8bit", "image").replace("manual1", "manual"))
    return [part for word in found for part in _SPLIT_PREFIX.split(word) if part]


def key(stem: str) -> str:
    """What an image's name and that of its labels have in common."""
    return " ".join(word for word in words(stem) if not _IS_ROLE(word) and not split_named(word))


@lru_cache(maxsize=1024)
def place(folder: str) -> str:
    """What an image's folder and that of its labels have in common."""
    return " ".join(split_named(word) or word for word in words(folder) if not _IS_ROLE(word))


def mask_words(text: str) -> list[str]:
    return [word for word in words(text) if _IS_MASK(word)]


@lru_cache(maxsize=1024)
def role(folder: str) -> str | None:
    """`mask` or `image`, by the innermost part of the path that says."""
    for name in reversed(folder.split("/")):
        if mask_words(name):
            return "mask"
        if any(map(_IS_IMAGE, words(name))):
            return "image"
    return None


@lru_cache(maxsize=1024)
def split_of(path: str) -> str | None:
    """By the innermost part of the path that names one."""
    return next(filter(None, (split_named(" ".join(words(name))) for name in reversed(path.split("/")))), None)


def class_of(folder: str) -> str | None:
    """The class that the folder would stand for in a dataset of class folders."""
    names = [name for name in folder.split("/") if name and not split_of(name)]
    return names[-1] if names and not role(names[-1]) else None
