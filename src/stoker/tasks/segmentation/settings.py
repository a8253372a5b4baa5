"""The keys of a spec that segmentation takes."""

from stoker.spec.dense import DenseKeys, DenseRunKeys

# The metric that lists show for a run.
SCORE = "mean_iou"


class DataKeys(DenseKeys):
    pass


class RunKeys(DenseRunKeys):
    pass
