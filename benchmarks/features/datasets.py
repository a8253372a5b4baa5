"""Importing each kind of dataset, recognising it as unchanged, and looking at it."""

import csv
import hashlib
import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from benchmarks.features import inputs
from benchmarks.features.bench import Bench
from benchmarks.features.screens import Screen

PHOTOS, ICONS, TEXTS, PAGE = 100, 200, 5000, 48
GALLERY = 'main:has([aria-label="Split"]) :is(button img.picture, .texts button)'


def imports(bench: Bench) -> None:
    (scale,) = bench.scales
    photos, icons = (
        inputs.image_sets(inputs.photos(bench.lab.work / name, count * scale, size), size)
        for name, count, size in (("photos", PHOTOS, inputs.PHOTO_SIZE), ("icons", ICONS, inputs.ICON_SIZE))
    )
    texts = inputs.text_sets(inputs.sentences(TEXTS * scale))
    _import(bench, f"{PHOTOS} photos: class folders", photos["class folders"], "images", is_variant=False)
    _import(bench, f"{PHOTOS} photos: VOC boxes", photos["VOC boxes"], "images")
    for kind in ("class folders", "a zip archive", "several labels each", "masks", "COCO boxes"):
        _import(bench, f"{ICONS} tiny images: {kind}", icons[kind])
    _import(bench, f"{TEXTS:,} texts: a table", texts.pop("a table"), "texts", is_variant=False)
    for kind, write in texts.items():
        _import(bench, f"{TEXTS:,} texts: {kind}", write)


def _import(bench: Bench, name: str, write: inputs.Writer, shows: str = "", *, is_variant: bool = True) -> None:
    """The web UI also uploads. `shows` names the route of its gallery, if that is timed too."""
    client, http, folder = bench.client, bench.http, bench.lab.work / "".join(filter(str.isalnum, name))
    source = write(folder)

    def forget() -> None:
        for dataset in client.data_ls():
            client.data_rm(dataset["name"])

    def post() -> None:
        if job := http.post("/datasets", data={"path": str(source)})["job"]:
            http.finish("jobs", job)

    ways = {"terminal": f"data add {source}", "python": lambda: client.data_add(source), "http": post}
    chooser = "input[webkitdirectory]" if source.is_dir() else "input[type=file]:not([webkitdirectory])"
    uploading = Screen("/datasets", GALLERY, ((chooser, source),))
    bench.time(f"Import {name}", partial(_pack, folder), before=forget, is_variant=is_variant, web=uploading, **ways)
    if not shows:
        return
    dataset = client.data_add(source)["id"]
    if not is_variant:
        bench.time(f"Import {name}, unchanged", lambda: [path.stat() for path in folder.rglob("*")], **ways)
    bench.time(
        f"Look at {name}",
        partial(_thumbnails, sorted(folder.rglob("*.jpg"))[:PAGE]) if shows == "images" else None,
        http=f"/datasets/{dataset}/train/{shows}?limit={PAGE}",
        web=Screen(f"/datasets/{dataset}", GALLERY),
    )
    bench.time(
        f"Describe {name}",
        rounds=3,
        terminal=f"data show {dataset}",
        python=lambda: client.data_show(dataset),
        http=f"/datasets/{dataset}",
    )


def _pack(folder: Path) -> None:
    """Reads every file once, finds copies by their digests, and writes it all."""
    digests = set()
    with Path("packed").open("wb") as packed:
        for content in (each for path in folder.rglob("*.*") for each in _read(path)):
            digests.add(hashlib.sha256(content).digest())
            packed.write(content)
        packed.flush()
        os.fsync(packed)


def _read(path: Path) -> Iterator[bytes]:
    if path.suffix in (".jpg", ".png"):
        yield Image.open(path).convert("RGB").resize((64, 64)).tobytes()
    elif path.suffix == ".xml":
        ElementTree.parse(path)
    else:
        with path.open() as lines:
            parsed = map(json.loads, lines) if "json" in path.suffix else csv.reader(lines)
            yield from (json.dumps(each).encode() for each in parsed)


def _thumbnails(photos: list[Path]) -> None:
    for path in photos:
        with Image.open(path) as photo:
            photo.thumbnail((128, 128))
            photo.save(os.devnull, "JPEG")
