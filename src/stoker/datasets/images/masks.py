"""Masks that lie beside their photos, and are no examples of a class. Names suggest them, and pixels confirm it."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from stoker.datasets.images.formats import ImageFile, read_picture
from stoker.datasets.images.pictures import UnreadableImage
from stoker.datasets.sources.walk import is_image

MASK = "a mask of another image"

_MASK_WORD = r"(?:mask|seg|segmentation|segmented|gt|ground[ _-]?truth|label|annotation|anno|trimap|roi)s?"
_PHOTO_WORD = r"(?:image|img|photo|raw|original|rgb)s?"
_WORD = rf"(?:{_MASK_WORD}|{_PHOTO_WORD})"
_FOLDER = re.compile(rf"(?<![^/]){_WORD}/")
_IN_FOLDER_NAME = re.compile(rf"[ _.-]{_MASK_WORD}$|^{_MASK_WORD}[ _.-]")
_AFFIX = re.compile(rf"[ _.-]?{_WORD}(?![a-z])")
_NAMES_A_MASK = re.compile(_MASK_WORD)
# Of each way to name files, this many are looked at. If they agree, the rest are taken to be like them.
_LOOKS = 8
_SIDE = 256
_FEW_COLOURS = 16

Fetch = Callable[[Sequence[str]], Sequence[ImageFile]]


def find_masks(files: Iterable[tuple[int, str, str | bytes]], fetch: Fetch) -> Iterator[int]:
    """The numbers of the masks among `files`, each of which is a number, a path, and a location for `fetch`."""

    def is_mask(location: bytes) -> bool:
        return looks_like_mask(fetch([os.fsdecode(location)])[0])

    # A temporary file, so that memory does not grow with the dataset.
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE files (id INTEGER PRIMARY KEY, location, subject, style, folder, mask)")
        rows = ((number, os.fsencode(location), *_parts(path)) for number, path, location in files)
        db.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, NULL)", rows)
        _move_to_photos(db)
        db.execute(
            """CREATE TABLE paired AS SELECT * FROM files
               WHERE subject IN (SELECT subject FROM files GROUP BY subject HAVING min(style) != max(style))"""
        )
        db.create_function("is_mask", 1, is_mask)
        db.create_function("is_named", 1, lambda style: bool(_NAMES_A_MASK.search(style)))
        for style, count in db.execute("SELECT style, count(*) FROM paired GROUP BY style").fetchall():
            places = db.execute("SELECT location FROM paired WHERE style = ?", (style,))
            found = {is_mask(each) for place, (each,) in enumerate(places) if not place % (1 + count // _LOOKS)}
            verdict = "is_mask(location)" if len(found) > 1 else str(int(found.pop()))
            db.execute(f"UPDATE paired SET mask = {verdict} WHERE style = ?", (style,))
        # A drawing looks like a mask too, and then only the name tells the two apart.
        for (number,) in db.execute(
            """WITH scored AS (SELECT id, subject, style, mask * (1 + is_named(style)) AS score FROM paired),
               masks AS (SELECT * FROM (SELECT id, style, score, min(score) OVER (PARTITION BY subject) AS least
                                        FROM scored) WHERE score > least)
               SELECT id FROM masks UNION SELECT id FROM files
               WHERE style IN (SELECT style FROM masks WHERE score = 2) AND id NOT IN (SELECT id FROM paired)
               AND is_mask(location)"""
        ):
            yield number


def looks_like_mask(file: ImageFile, flat: float = 0.95) -> bool:
    """Whether it is made of flat regions, or of black and white with the blur that JPEG or resizing adds."""
    try:
        layers = read_picture(file, 1, None, _SIDE).layers
    except UnreadableImage:
        return False
    step = 1 + max(layers[0].size) // _SIDE
    pixels = np.dstack([np.asarray(layer)[::step] for layer in layers])
    is_flat = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    shades = pixels[:, ::step].sum(axis=2) / pixels.shape[2]
    black, white = (shades < 24).mean(), (shades > 231).mean()
    is_two_toned = pixels.dtype == np.uint8 and black + white > 0.85 and min(black, white) > 1 - black - white
    return len(np.unique(shades)) <= _FEW_COLOURS or is_two_toned or bool(is_flat.mean() > flat)


def _move_to_photos(db: sqlite3.Connection) -> None:
    """Files in `a/cat GT/` are of the subjects in `a/cat/`, and with no such folder `a/lung masks/` is `a/masks/`."""
    folders = {folder for (folder,) in db.execute("SELECT DISTINCT folder FROM files")}
    homes = {}
    for folder in folders:
        above, slash, name = folder.removesuffix("/").rpartition("/")
        if _IN_FOLDER_NAME.search(name):
            places = (f"{above}{slash}{_IN_FOLDER_NAME.sub('', name)}/", above + slash)
            homes[folder] = next((place for place in places if place in folders), None)
    if any(homes.values()):
        db.create_function("home", 1, homes.get)
        db.execute(
            """UPDATE files SET subject = home(folder) || substr(subject, length(folder) + 1),
               style = 'masks/ ' || style WHERE home(folder) IS NOT NULL"""
        )


def _parts(path: str) -> tuple[str, str, str]:
    """What a photo and its mask have in common, the rest, and the folder of the former.

    `a/img1_mask.png` gives `a/1`, `img _mask .png` and `a/`.
    """
    folder, _, name = path.lower().rpartition("/")
    stem, _, suffix = name.rpartition(".") if is_image(name) else (name, "", "")
    words = [*_FOLDER.findall(f"{folder}/"), *_AFFIX.findall(stem), f".{suffix}"]
    home = _FOLDER.sub("", f"{folder}/")
    return home + _AFFIX.sub("", stem).lstrip(" _.-"), " ".join(words), home
