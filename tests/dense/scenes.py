"""Images of discs and squares on noise, with their boxes or their masks."""

import json

import numpy as np
from PIL import Image

NAMES = ["disc", "square"]
# Small enough to learn in seconds: as a backbone it gives feature maps, and the built-in decoder does the rest.
NET = """
from torch import nn

class Maps(nn.ModuleList):
    def forward(self, images):
        return [images := stage(images) for stage in self]

def build(channels):
    pairs = zip((channels, 8, 16), (8, 16, 24))
    return Maps(nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in pairs)
"""
OWN = {"code": {"net.py": NET}, "model": {"name": "net.py:build", "size": 64}, "scale": 1, "precision": "float32"}


def scene(seed, height=64, width=96):
    """Pixels, a mask, and rows of (class, left, top, right, bottom). Each square of 32 pixels may hold an object."""
    rng = np.random.default_rng(seed)
    pixels, mask, boxes = rng.integers(60, size=(height, width, 3), dtype=np.uint8), np.zeros((height, width), "u1"), []
    for y, x in np.ndindex(height // 32, width // 32):
        if (label := int(rng.integers(3))) < 2:
            side = int(rng.integers(14, 24))
            top, left = (32 * each + int(rng.integers(1, 32 - side)) for each in (y, x))
            rows, columns = np.indices((side, side)) - (side - 1) / 2
            inside = np.hypot(rows, columns) <= (side if label else side / 2)
            pixels[top : top + side, left : left + side][inside] = (60, 220, 90) if label else (230, 70, 60)
            mask[top : top + side, left : left + side][inside] = label + 1
            boxes.append((label, left, top, left + side, top + side))
    return pixels, mask, boxes


def write_scenes(folder, task, count=30, seed=0, **shape):
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        pixels, mask, boxes = scene((seed, number), **shape)
        Image.fromarray(pixels).save(folder / "images" / f"{number:03d}.png")
        if task == "segmentation":
            (folder / "masks").mkdir(exist_ok=True)
            Image.fromarray(mask).save(folder / "masks" / f"{number:03d}.png")
        images.append({"id": number + 1, "file_name": f"{number:03d}.png", "height": len(mask), "width": mask.shape[1]})
        for label, x0, y0, x1, y1 in boxes:
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": number + 1, "category_id": label + 1, **box})
    if task == "detection":
        categories = [{"id": place + 1, "name": name} for place, name in enumerate(NAMES)]
        labels = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
        (folder / "labels.json").write_text(json.dumps(labels))
    return folder
