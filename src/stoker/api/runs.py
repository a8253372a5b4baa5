"""Runs, their curves, logs and files. Times are seconds since 1970."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from stoker.api.base import Value
from stoker.api.lineage import LineageView, Provenance, Repository
from stoker.spec.limits import MAX_TAGS

State = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]
Kind = Literal["data", "trial", "command"]
Id = Annotated[str, Field(pattern="^[a-z][a-z0-9]{7}$")]
Tags = Annotated[list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=MAX_TAGS)]
Bottleneck = Literal["data", "compute", "sync", "validation", "checkpoint"]


class Diagnosis(TypedDict):
    bottleneck: Bottleneck
    evidence: str
    advice: str
    # The spec key that the advice would change.
    setting: str | None
    seconds: dict[str, float]


class RunProgress(TypedDict):
    id: str
    state: State
    # Why it waits, is stopping, paused, failed or ended early.
    reason: str | None
    # While running: setup, starting, training, validation or test; for a command, running.
    phase: str | None
    place: int | None
    step: int
    total_steps: int | None
    seconds_left: float | None
    attempts: int
    summary: dict[str, Value]


class RunView(RunProgress):
    name: str
    kind: Kind
    # None for your own code.
    task: str | None
    # The metric that lists show under `val/` and `test/`, if the run reports it.
    score: str
    user: str
    priority: int
    spec: dict[str, Any]
    # Dotted keys of the spec that the user set and that had no effect.
    unused: list[str]
    dataset: str | None
    sweep: str | None
    # The queued command whose program began this run, as a further fold or job.
    parent: str | None
    stopped_early: bool
    # Begun by `stoker.init` or `stoker.fit` outside the queue.
    standalone: bool
    # Holds hardware for `stoker shell`.
    shell: bool
    steps_per_epoch: int | None
    gpus: list[str]
    pids: list[int]
    checkpoint: str | None
    diagnosis: Diagnosis | None
    idle_gpu: bool
    notes: str
    # As they are now. The spec has those that it was submitted with.
    project: str | None
    tags: list[str]
    created: float
    started: float | None
    ended: float | None


class AttemptView(TypedDict):
    number: int
    began: float
    ended: float | None
    machine: str | None
    device: str | None
    gpus: list[str]
    first_step: int
    last_step: int
    # For an attempt that resumed Stoker's loop: whether its arithmetic goes on bit for bit, and if not, why.
    exact: bool | None
    inexact_because: str | None
    outcome: str | None


class CheckpointView(TypedDict):
    step: int
    path: str
    best: bool


class Notice(TypedDict):
    time: float
    message: str


class CodeView(TypedDict):
    root: str
    files: int
    bytes: int
    linked: list[str]
    # Data that was too large for the copy, and that the server could not reach by a link.
    uploaded: NotRequired[list[str]]
    left_out: NotRequired[list[str]]
    # Folders outside `root` whose code was copied too.
    beside: NotRequired[list[str]]


class VariablesView(TypedDict):
    """The names of the submitter's variables that went with it."""

    settings: list[str]
    secrets: list[str]


class RunDetail(RunView):
    # It has been asked to stop, and will.
    stopping: bool
    folder: str
    # Its dataset is here, with the splits that it had.
    has_dataset: bool
    history: list[AttemptView]
    # Such as `train/loss (attempt 1)`: the points that a later attempt did again from no checkpoint.
    earlier_metrics: list[str]
    checkpoints: list[CheckpointView]
    notices: list[Notice]
    # Of the last few texts that it logged, the newest under each name.
    texts: list["LoggedText"]
    # Of a data run that has finished: its score as a sentence, and the reasons not to trust it.
    verdict: str | None
    warnings: list[str]
    code: CodeView | None
    provenance: Provenance
    # Of a rerun or a fork.
    lineage: LineageView | None
    variables: VariablesView
    # The runs that its program began after its own training, oldest first.
    children: list[str]
    # The end of a failed run's log, with its traceback.
    log_tail: str | None
    gpu_hours: float
    energy_joules: float | None


class Series(TypedDict):
    step: list[int]
    value: list[Value]
    time: list[float]


class MetricSummary(TypedDict):
    points: int
    # Of the last point.
    step: int
    value: Value
    # Of the finite values.
    lowest: float | None
    highest: float | None


class LogPart(TypedDict):
    text: str
    start: int
    # The offset to ask for next.
    end: int
    size: int


class LogMatch(TypedDict):
    attempt: int
    # Where its line starts.
    offset: int
    text: str


class LogMatches(TypedDict):
    count: int
    # The last thousand of them.
    matches: list[LogMatch]
    # The log's last line, if that matches and has no line end. It may still grow, so `end` and `count` leave it out.
    unfinished: LogMatch | None
    # The offset to ask for next.
    end: int
    size: int
    done: bool


class FileView(TypedDict):
    path: str
    bytes: int


class LoggedText(TypedDict):
    name: str
    step: int
    text: str


class LoggedTable(TypedDict):
    name: str
    step: int
    columns: list[str]
    rows: list[list[str | bool | int | float | None]]
    # How many rows were logged, of which only the first may have been kept.
    total: int


class LoggedHistogram(TypedDict):
    name: str
    step: int
    # One more than there are counts, if any value was finite.
    edges: list[float]
    counts: list[float]


class LoggedImage(TypedDict):
    id: int
    name: str
    step: int


class MediaEntry(LoggedImage):
    kind: Literal["text", "table", "histogram"]


class CodeBeside(TypedDict):
    """Code outside the submitted folder, under its full paths: the rest of a repository, and editable packages."""

    upload: str
    folders: list[str]


class CodeUpload(TypedDict):
    """A snapshot that was sent to /api/uploads."""

    upload: str
    # Where it was taken.
    root: str
    # The paths in it that are links, each with where it leads on the server.
    linked: dict[str, str]
    # Those that are neither copied nor linked, since the server cannot reach them.
    left_out: NotRequired[list[str]]
    beside: NotRequired[CodeBeside]
    # The server sees `root` itself, and so its neighbours too.
    is_here: NotRequired[bool]
    git: NotRequired[Repository]


class Submission(TypedDict):
    spec: dict[str, Any]
    # Chosen by the client, so that sending a submission again cannot make a second run.
    id: NotRequired[Id]
    code: NotRequired[CodeUpload]
    # Heeded only with the server's own token, which has no account to go by.
    user: NotRequired[Annotated[str, Field(max_length=100)]]
    # The submitter's search paths, such as PATH, and settings, such as HF_HOME. Other variables are dropped.
    environment: NotRequired[dict[str, str]]
    # Variables whose values no answer, log or backup will hold.
    secrets: NotRequired[dict[str, str]]
    # For each param, how values were typed, by their JSON, as in {"params.lr": {"0.001": "1e-3"}}.
    spellings: NotRequired[dict[str, dict[str, Annotated[str, Field(pattern=r"^[^\x00]*$")]]]]


class ShellRequest(TypedDict):
    id: Id
    # Its `command` is only shown, since the client starts that.
    spec: dict[str, Any]
    # By which the client will know that it is the server that grants the hardware.
    key: Annotated[str, Field(max_length=100)]
    # As in a submission.
    user: NotRequired[Annotated[str, Field(max_length=100)]]


class LabelChange(TypedDict, total=False):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    # Empty or null for none.
    project: Annotated[str, Field(max_length=100)] | None
    # All of them. The next two leave the others alone, so that they cannot undo someone else's change.
    tags: Tags
    add_tags: Tags
    remove_tags: Tags


class RunChange(LabelChange, total=False):
    priority: Annotated[int, Field(ge=-1000, le=1000)]
    notes: Annotated[str, Field(max_length=100_000)]
    # For the attempts to come, of a run that is not running.
    workers: Annotated[int, Field(ge=1, le=256)]


class Push(TypedDict):
    """The folder of a run that began outside the queue, sent to /api/uploads."""

    id: Id
    upload: str
