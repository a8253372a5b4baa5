"""Many runs at once: a page of those that match a filter, their groups, and their curves."""

from typing import Literal

from typing_extensions import TypedDict

from stoker.api.base import Value
from stoker.api.runs import RunView

# An epoch axis leaves out runs that have no epochs. Time is in seconds since the run started.
Axis = Literal["step", "epoch", "time"]


class RunPage(TypedDict):
    total: int
    runs: list[RunView]


class RunGroup(TypedDict):
    value: str | Value | None
    # The filter term that selects this group.
    term: str
    runs: int


class Curve(TypedDict):
    run: str
    # How many points there are in the range, before thinning.
    points: int
    x: list[float]
    value: list[Value]
    # Once thinned, `value` holds the extremes of each stretch, and this its mean, which is what to smooth.
    mean: list[Value] | None


class Band(TypedDict):
    """A metric's mean and sample standard deviation over a group of runs, where all of them have it."""

    # How many of the group's runs have the metric.
    runs: int
    x: list[float]
    mean: list[Value]
    std: list[Value] | None
    # Whether some of the runs go on beyond its end.
    is_cut: bool
