"""The formats in which boxes and outlines come. Each is a module here, and a line in `FORMATS`."""

from stoker.datasets.dense.formats import coco, cvat, kitti, label_studio, labelme, table, voc, yolo
from stoker.datasets.dense.formats.base import Format

# Where a folder has the same labels in several, the first is read: it can say the most.
FORMATS: tuple[Format, ...] = (coco, cvat, labelme, label_studio, voc, yolo, kitti, table)
SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.SUFFIXES)
