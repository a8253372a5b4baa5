"""Real sample data that needs no network."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

_BRIGHTEST = 16


def write_digits(folder: Path) -> None:
    """Write scikit-learn's 1,797 handwritten digits as class folders of PNGs, unless they are there already."""
    if folder.is_dir() and any(folder.iterdir()):
        return
    digits = load_digits()
    images = np.rint(digits.images * 255 / _BRIGHTEST).astype(np.uint8)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        aside = Path(scratch, folder.name)
        for number, (image, digit) in enumerate(zip(images, digits.target, strict=True)):
            (aside / str(digit)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(aside / str(digit) / f"{number:04d}.png")
        aside.rename(folder)
