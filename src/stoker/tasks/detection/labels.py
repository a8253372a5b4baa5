"""Boxes, or outlines that become boxes. `datasets/dense` reads them."""

from stoker.datasets.dense.labels import DenseLabels, DenseTarget


class Target(DenseTarget):
    task = "detection"
    has_masks = False


class Labels(DenseLabels):
    kind = Target
