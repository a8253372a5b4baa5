"""Masks, or outlines that become masks. `datasets/dense` reads them."""

from stoker.datasets.dense.labels import DenseLabels, DenseTarget


class Target(DenseTarget):
    task = "segmentation"
    has_masks = True

    def amount(self, count: int, total: int) -> str:
        return f"{count / total:.2%}" if count else "0"


class Labels(DenseLabels):
    kind = Target
