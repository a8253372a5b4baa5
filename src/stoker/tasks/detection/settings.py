"""The keys of a spec that detection takes."""

from stoker.spec.dense import DenseKeys, DenseRunKeys

# The metric that lists show for a run.
SCORE = "ap"


class DataKeys(DenseKeys):
    pass


class RunKeys(DenseRunKeys):
    pass
