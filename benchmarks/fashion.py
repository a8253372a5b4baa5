"""Writes Fashion-MNIST (Zalando Research, MIT licence) as FOLDER/train/CLASS/N.png and FOLDER/test/CLASS/N.png.

    python -m benchmarks.fashion FOLDER [--source FOLDER]

--source holds its four .gz files. By default it is where Debian's package dataset-fashion-mnist puts them, and where
there are none, torchvision downloads them.
"""

import argparse
import gzip
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot")


def read_idx(file: Path) -> np.ndarray:
    content = gzip.decompress(file.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def write_pngs(source: Path, target: Path) -> None:
    for split, prefix in {"train": "train", "test": "t10k"}.items():
        images, labels = (read_idx(source / f"{prefix}-{kind}-ubyte.gz") for kind in ("images-idx3", "labels-idx1"))
        for label, name in enumerate(CLASSES):
            (folder := target / split / name).mkdir(parents=True, exist_ok=True)
            for number in np.flatnonzero(labels == label):
                Image.fromarray(images[number]).save(folder / f"{number}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path, default=DEBIAN if DEBIAN.is_dir() else None)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.source:
            from torchvision.datasets import FashionMNIST

            options.source = Path(FashionMNIST(scratch, download=True).raw_folder)
        write_pngs(options.source, options.folder)


if __name__ == "__main__":
    main()
