"""Sweeps. One is submitted like a run, with `search` in its spec."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from stoker.api.blocks import Block
from stoker.api.runs import CodeView, State, VariablesView


class SweepView(TypedDict):
    id: str
    name: str
    kind: Literal["sweep"]
    user: str
    state: State
    reason: str | None
    spec: dict[str, Any]
    project: str | None
    tags: list[str]
    # Dotted keys that had no effect in any of its runs that have finished.
    unused: list[str]
    metric: str | None
    goal: str | None
    # How many runs it will have made at its end, and how many of them have ended.
    total: int
    done: int
    runs: list[str]
    # Where seeds or folds repeat a setting, the best run of the setting with the best mean, and that mean.
    best: str | None
    best_score: float | None
    # How many runs that score is of, and their sample standard deviation.
    best_of: int
    best_std: float | None
    created: float
    ended: float | None


class MemberView(TypedDict):
    run: str
    number: int
    # The value of each key that varies.
    values: dict[str, Any]
    unused: list[str]
    state: State
    stopped_early: bool
    reason: str | None
    step: int
    total_steps: int | None
    # The best value of the sweep's metric so far.
    score: float | None
    # From 1, by its setting's mean and then by its own score.
    # After the runs with a score come those without, and last those that failed, whatever their score.
    rank: int


class SettingView(TypedDict):
    """The runs that differ only in a seed or a fold."""

    settings: dict[str, Any]
    # Of the scores of those that have finished at their full length.
    mean: float | None
    std: float | None
    runs: int
    total: int


class Spread(TypedDict):
    mean: float
    # The sample standard deviation, which one value does not have.
    std: float | None
    values: list[float]


class CrossValidation(TypedDict):
    # The value of each other key that varies.
    settings: dict[str, Any]
    total: int
    # Those that have finished, with their runs and the number of inputs that each held out.
    folds: list[int]
    runs: list[str]
    images: list[int | None]
    # The figures on the held-out inputs.
    metrics: dict[str, Spread]


class SweepDetail(SweepView):
    # Both are empty without `data.folds`.
    cross_validation: list[CrossValidation]
    blocks: list[Block]
    members: list[MemberView]
    # The best first. Empty unless the sweep repeats its settings.
    ranking: list[SettingView]
    # Each key's share in the differences between scores; 0 where the runs show no effect. Empty if they show none.
    importance: dict[str, float]
    stopping: bool
    code: CodeView | None
    variables: VariablesView


class Extension(TypedDict, total=False):
    """More runs for random and tpe; more choices for a grid."""

    runs: Annotated[int, Field(ge=1)]
    choices: dict[str, list[Any]]
    # The same as on the command line, such as "optimizer.lr=0.1,0.3".
    typed: list[str]
