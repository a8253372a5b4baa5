"""Importing each kind of dataset, recognising it as unchanged, and looking at it."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.features.bench import Bench
from tests.annotations import writers

IMAGES, PHOTOS, TEXTS = 200, 100, 5000
SIZE, PHOTO_SIZE = (writers.WIDTH, writers.HEIGHT), (500, 375)
# Reads every file once: it decodes and scales images, and parses the rest. Copies are found by their digests.
READ = """
import csv, hashlib, os, pathlib, xml.etree.ElementTree as xml
def read(path):
    if path.suffix in (".jpg", ".png"):
        from PIL import Image
        yield Image.open(path).convert("RGB").resize((64, 64)).tobytes()
    elif path.suffix == ".xml":
        xml.parse(path)
    else:
        with path.open() as lines:
            parsed = map(json.loads, lines) if "json" in path.suffix else csv.reader(lines)
            yield from (json.dumps(each).encode() for each in parsed)
digests = set()
with open("packed", "wb") as packed:
    for path in pathlib.Path({!r}).rglob("*.*"):
        for content in read(path):
            digests.add(hashlib.sha256(content).digest())
            packed.write(content)
    packed.flush()
    os.fsync(packed)
"""
STAT = "import os\n[os.stat(f'{{top}}/{{name}}') for top, _, names in os.walk({!r}) for name in names]"


def imports(bench: Bench) -> None:
    photos = _photos(bench.lab.work / "small", IMAGES * bench.scale, SIZE)
    large = dict(_image_sets(_photos(bench.lab.work / "large", PHOTOS * bench.scale, PHOTO_SIZE), PHOTO_SIZE))
    of_photos = ((f"photos, {name}", large[name]) for name in ("class folders", "voc"))
    for name, write in (*of_photos, *_image_sets(photos, SIZE), *_text_sets(TEXTS * bench.scale)):
        (folder := bench.lab.work / re.sub(r"\W+", "_", name)).mkdir()
        add = bench.stoker("data", "add", write(folder), f"name={folder.name}")
        bench.compare(f"data add: {name}", add, bench.python(READ.format(str(folder))))
        if name in ("class folders", "masks", "coco", "text table", "chats"):
            bench.compare(f"  unchanged {name}", add, bench.python(STAT.format(str(folder))))
            page = f"/datasets/{folder.name}/train/{'texts' if name in ('text table', 'chats') else 'images'}"
            bench.compare(f"  page of {name}", bench.route(page), partial(_thumbnails, photos[:60]), rounds=3)
    bench.compare("data show", bench.stoker("data", "show", "coco"), bench.python(""), rounds=3)
    bench.compare("data ls", bench.stoker("data", "ls"), bench.python(""), rounds=3)


def _photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    """Smooth, as photos are, and all different."""
    folder.mkdir()
    random, paths = np.random.default_rng(0), [folder / f"shot_{number}.jpg" for number in range(count)]
    for path in paths:
        Image.fromarray(random.integers(256, size=(size[1] // 8, size[0] // 8, 3), dtype=np.uint8)).resize(size).save(
            path
        )
    return paths


def _thumbnails(photos: list[Path]) -> None:
    for path in photos:
        with Image.open(path) as photo:
            photo.save(os.devnull, "PNG")


def _image_sets(photos: list[Path], size: tuple[int, int]) -> Iterator[tuple[str, Callable[[Path], object]]]:
    def linked(folder: Path, place: Callable[[int], str] = lambda _: "images") -> Path:
        for number, photo in enumerate(photos):
            (folder / place(number)).mkdir(exist_ok=True)
            (folder / place(number) / photo.name).hardlink_to(photo)
        return folder

    def classes(folder: Path) -> Path:
        return linked(folder, lambda number: f"class {number % 10}")

    def table(label: Callable[[int], object], folder: Path) -> Path:
        rows = "".join(f"images/{photo.name},{label(number)}\n" for number, photo in enumerate(photos))
        return writers.write(linked(folder) / "labels.csv", f"file,label\n{rows}")

    def tags(number: int) -> str:
        return ";".join(f"tag {at}" for at in range(6) if (1 + number % 63) >> at & 1)

    def masks(folder: Path) -> Path:
        for photo in photos:
            with Image.open(photo) as image:
                writers.write(folder / "masks" / f"{photo.stem}.png", np.asarray(image)[..., 0] // 64)
        return linked(folder)

    def boxes(writer: Callable[..., object], folder: Path) -> Path:
        writer(folder, dict(zip((photo.name for photo in photos), drawn.values(), strict=True)))
        return linked(folder)

    drawn = writers.some_boxes(len(photos))
    yield "class folders", classes
    yield "zip", lambda folder: shutil.make_archive(str(folder), "zip", classes(folder))
    yield "label table", partial(table, lambda number: f"class {number % 10}")
    yield "multi-label", partial(table, tags)
    yield "masks", masks
    yield "coco", partial(boxes, partial(writers.coco, size=size))
    yield "voc", partial(boxes, partial(writers.voc, size=size))
    yield "yolo", partial(boxes, writers.yolo)


def _text_sets(count: int) -> Iterator[tuple[str, Callable[[Path], object]]]:
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("etaoinshrdlucm"), 2 + number % 7)) for number in range(5000)]
    texts = [" ".join(words[at] for at in row) for row in random.zipf(1.2, (count, 30)) % len(words)]

    def chat(number: int) -> str:
        turns = zip(("user", "assistant"), (texts[number], texts[number - 1]), strict=True)
        return json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]})

    def documents(folder: Path) -> Path:
        for number, text in enumerate(texts[::10]):
            writers.write(folder / f"topic {number % 20}" / f"{number}.txt", text)
        return folder

    rows = "".join(f"{text},topic {number % 20}\n" for number, text in enumerate(texts))
    yield "text table", lambda folder: writers.write(folder / "texts.csv", f"text,label\n{rows}")
    yield "text files", documents
    yield "chats", lambda folder: writers.write(folder / "chats.jsonl", "\n".join(map(chat, range(count))))
