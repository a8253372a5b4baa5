"""The keys of a spec that segmentation takes."""

from stoker.spec.dense import DenseKeys

# The metric that lists show for a run.
SCORE = "mean_iou"


class DataKeys(DenseKeys):
    pass
