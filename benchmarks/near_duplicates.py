"""What the search for near-duplicates finds in Fashion-MNIST, and how its time grows.

    python -m benchmarks.near_duplicates FOLDER

FOLDER holds train-images-idx3-ubyte.gz, as Debian's dataset-fashion-mnist has it. To each set of images it adds copies
of 500, each mirrored or turned, brightened by a tenth, and saved as JPEG at quality 75.
"""

import argparse
import gzip
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from stoker.datasets.copies.search import find_copies

PLANTED = 500


def copy_of(pixels: np.ndarray, number: int) -> np.ndarray:
    image = Image.fromarray(pixels[..., 0]).transpose(Image.Transpose(number % 7))
    ImageEnhance.Brightness(image).enhance(1.1).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))[..., None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    content = gzip.decompress((parser.parse_args().folder / "train-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    copies = [copy_of(image, number) for number, image in enumerate(images[:PLANTED])]
    for count in (6_000, 60_000):
        began = time.process_time()
        sets = find_copies([*images[:count], *copies], np.full(count + PLANTED, -1), 28, 1)
        seconds, sizes = time.process_time() - began, np.bincount(sets[:count])
        found, joined = (sets[count:] == sets[:PLANTED]).mean(), sizes[sizes > 1].sum() / count
        print(f"{count:,}: {seconds:.2f} s, found {found:.1%} of the copies, joined {joined:.1%} of the others")


if __name__ == "__main__":
    main()
