"""Made-up datasets in each format. Each is a function that fills a folder, and gives the path to import."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tests.annotations import writers

ICON_SIZE, PHOTO_SIZE = (writers.WIDTH, writers.HEIGHT), (500, 375)
Writer = Callable[[Path], Path]


def photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    """Smooth, as photos are, and all different."""
    folder.mkdir()
    random, paths = np.random.default_rng(0), [folder / f"shot_{number}.jpg" for number in range(count)]
    for path in paths:
        coarse = random.integers(256, size=(size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize(size).save(path)
    return paths


def image_sets(files: list[Path], size: tuple[int, int]) -> dict[str, Writer]:
    def linked(folder: Path, place: Callable[[int], str] = lambda _: "images") -> Path:
        for number, photo in enumerate(files):
            (folder / place(number)).mkdir(parents=True, exist_ok=True)
            (folder / place(number) / photo.name).hardlink_to(photo)
        return folder

    def classes(folder: Path) -> Path:
        return linked(folder, lambda number: f"class {number % 10}")

    def table(label: Callable[[int], object], folder: Path) -> Path:
        rows = "".join(f"images/{photo.name},{label(number)}\n" for number, photo in enumerate(files))
        return writers.write(linked(folder) / "labels.csv", f"file,label\n{rows}")

    def tags(number: int) -> str:
        return ";".join(f"tag {at}" for at in range(6) if (1 + number % 63) >> at & 1)

    def masks(folder: Path) -> Path:
        for photo in files:
            with Image.open(photo) as image:
                writers.write(folder / "masks" / f"{photo.stem}.png", np.asarray(image)[..., 0] // 64)
        return linked(folder)

    def boxes(writer: Callable[..., object], folder: Path) -> Path:
        writer(folder, dict(zip((each.name for each in files), writers.some_boxes(len(files)).values(), strict=True)))
        return linked(folder)

    return {
        "class folders": classes,
        "a zip archive": lambda folder: Path(shutil.make_archive(str(folder), "zip", classes(folder))),
        "several labels each": partial(table, tags),
        "numbers": partial(table, lambda number: number * 0.37 % 10),
        "masks": masks,
        "COCO boxes": partial(boxes, partial(writers.coco, size=size)),
        "VOC boxes": partial(boxes, partial(writers.voc, size=size)),
    }


def sentences(count: int, length: int = 30) -> list[str]:
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("etaoinshrdlucm"), 2 + number % 7)) for number in range(5000)]
    return [" ".join(words[at] for at in row) for row in random.zipf(1.2, (count, length)) % len(words)]


def text_sets(texts: list[str]) -> dict[str, Writer]:
    def chat(number: int) -> str:
        turns = zip(("user", "assistant"), (texts[number], texts[number - 1]), strict=True)
        return json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]})

    def documents(folder: Path) -> Path:
        for number, text in enumerate(texts[::10]):
            writers.write(folder / f"topic {number % 20}" / f"{number}.txt", text)
        return folder

    rows = "".join(f"{text},topic {number % 20}\n" for number, text in enumerate(texts))
    return {
        "a table": lambda folder: writers.write(folder / "texts.csv", f"text,label\n{rows}"),
        "a tenth as many files": documents,
        "chats": lambda folder: writers.write(folder / "chats.jsonl", "\n".join(map(chat, range(len(texts))))),
    }
