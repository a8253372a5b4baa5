"""From a source to a packed dataset."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from stoker.datasets.packed import DATASET_FORMAT
from stoker.datasets.pixels import Preparation, UnreadableImage
from stoker.datasets.survey import listing
from stoker.runtime.files import write_json
from stoker.spec.data import DataSpec


def import_dataset(
    spec: DataSpec, target: Path, *, previous: Path | None, progress: Callable[[int, int], None]
) -> None:
    found = listing(spec)
    with Image.open(found[0][0]) as first:
        preparation = Preparation(spec.size or min(*first.size, 224), 1 if first.mode == "L" else 3)
    classes = sorted({label for _, _, label in found})
    given = {split for _, split, _ in found}
    val = 0.0 if "val" in given else 0.1 if spec.val is None else spec.val
    test = 0.0 if None not in given else 0.1 if spec.test is None else spec.test
    splits = {path: split or "train" for path, split, _ in found}
    for name in classes:
        free = [path for path, _, label in found if label == name and splits[path] == "train"]
        free.sort(key=lambda path: hashlib.sha256(path.name.encode()).digest())
        tests, vals = round(test * len(free)), round(val * len(free))
        splits.update(dict.fromkeys(free[:tests], "test") | dict.fromkeys(free[tests : tests + vals], "val"))
    skipped, counts, done = [], {}, 0
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        for split in ("test", "val", "train"):
            images, labels, paths = [], [], []
            for path, _, label in found:
                if splits[path] == split:
                    done += 1
                    progress(done, len(found))
                    try:
                        images.append(preparation.prepare(path))
                    except UnreadableImage as error:
                        skipped.append({"path": str(path.relative_to(spec.path)), "reason": str(error)})
                        continue
                    labels.append(classes.index(label))
                    paths.append(str(path.relative_to(spec.path)))
            pixels = np.array(images, np.uint8).reshape(-1, preparation.size, preparation.size, preparation.channels)
            np.save(folder / f"{split}-images.npy", pixels)
            np.save(folder / f"{split}-labels.npy", np.array(labels, np.int64))
            write_json(folder / f"{split}-paths.json", paths)
            counts[split] = {name: labels.count(index) for index, name in enumerate(classes)}
        manifest = {
            "format": DATASET_FORMAT,
            "classes": classes,
            "counts": counts,
            "skipped": skipped,
            "duplicates": [],
            "notes": [],
            "mean": (pixels.mean((0, 1, 2)) / 255).tolist(),
            "std": (pixels.std((0, 1, 2)) / 255).tolist(),
            "preparation": preparation.dump(),
        }
        write_json(folder / "manifest.json", manifest)
        folder.rename(target)
