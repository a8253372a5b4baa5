"""A dataset's images with their labels drawn over them, so that a misread shows at a glance."""

from PIL import Image

from stoker.datasets.dense.overlays import draw
from stoker.datasets.dense.packed import LEVELS, DenseDataset, DenseSplit


def drawn(dataset: DenseDataset, images: DenseSplit, index: int, side: int, *, labels: bool = True) -> Image.Image:
    """With labels, its longer side is `side`. Without, it is halved only while it stays that large."""
    level = max(level for level in range(LEVELS) if not level or max(images.shape(index, level)) >= side)
    pixels, names = images.image(index, level=level), dataset.classes
    if not labels:
        return draw(pixels, names=names)
    if dataset.has_masks:
        return draw(pixels, names=names, mask=images.mask(index, level=level), side=side)
    height, width = images.shape(index)
    boxes = images.boxes(index).scaled(pixels.shape[1] / width, pixels.shape[0] / height)
    return draw(pixels, names=names, boxes=boxes, side=side)


def caption(dataset: DenseDataset, amounts: dict[int, int]) -> str:
    """An image's classes, the commonest first."""
    ordered = sorted(amounts.items(), key=lambda item: -item[1])
    if dataset.has_masks:
        return ", ".join(dataset.classes[place] for place, _ in ordered)
    return ", ".join(f"{count} {dataset.classes[place]}" for place, count in ordered) or "no object"
