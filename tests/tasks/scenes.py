"""Images with any of three things in them, and a table that names those."""

import numpy as np
from PIL import Image

THINGS = {"ball": (230, 40, 40), "leaf": (40, 230, 40), "pond": (40, 40, 230)}


def write_scenes(folder, count=160, *, seed=0):
    folder.mkdir(exist_ok=True)
    rng, lines = np.random.default_rng(seed), ["file,labels"]
    for number in range(count):
        pixels = rng.integers(60, 120, (16, 16, 3), np.uint8)
        present = [name for name, chance in zip(THINGS, (0.5, 0.35, 0.2), strict=True) if rng.random() < chance]
        for name, corner in zip(present, rng.permutation(4), strict=False):
            top, left = corner // 2 * 7 + 2, corner % 2 * 7 + 2
            pixels[top : top + 5, left : left + 5] = THINGS[name]
        Image.fromarray(pixels).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{'|'.join(present)}")
    (folder / "scenes.csv").write_text("\n".join(lines))
    return folder / "scenes.csv"
