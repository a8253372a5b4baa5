"""The spec of one run."""

import json
import os
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from stoker.runtime.errors import did_you_mean
from stoker.spec.augment import AugmentSpec
from stoker.spec.base import Count, KeyProblem, Number, Positive, Section, SpecError, Whole
from stoker.spec.best import BestSpec
from stoker.spec.command import Arguments, CommandLine, StopSignal, one_place, require_resumable
from stoker.spec.data import DataSpec
from stoker.spec.limits import MAX_TAGS
from stoker.spec.model import ModelSpec
from stoker.spec.optimizer import OptimizerSpec
from stoker.spec.parallel import ParallelSpec
from stoker.spec.patterns import Patterns
from stoker.spec.resources import ResourcesSpec
from stoker.spec.schedule import ScheduleSpec
from stoker.spec.search import SearchSpec
from stoker.spec.task_keys import takers, with_task_keys
from stoker.spec.units import DurationText, IntervalText

Kind = Literal["data", "trial", "command"]


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_tags(value: Any) -> Any:
    return [tag.strip() for tag in value.split(",") if tag.strip()] if isinstance(value, str) else _as_list(value)


Text = Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
Label = Annotated[Text, Field(min_length=1, max_length=100)]

_LOOP_KEYS = {
    *("epochs", "steps", "batch_size", "accumulate", "shuffle", "deterministic", "precision", "loader_workers"),
    *("optimizer", "clip_grad_norm", "schedule", "validate_every", "checkpoint_every", "compile"),
}
_IMAGE_KEYS = {"augment", "ema", *takers("RunKeys")}
_CODE_KEYS = {"python", "setup", "share"}
_SELF_SAVING_KEYS = {"resume_args", "checkpoints", "stop_signal"}
_NO_EFFECT: dict[Kind, tuple[set[str], str]] = {
    "data": (_CODE_KEYS | {"params"}, "a data run uses a built-in model and the server's Python"),
    "trial": (_IMAGE_KEYS, "a trial prepares its own data. Put your own settings under params"),
    "command": (_LOOP_KEYS | _IMAGE_KEYS, "a command runs its own loop. Put your own settings under params"),
}


class Spec(Section):
    """A key that is None takes its default when the run starts."""

    name: Annotated[Text, Field(min_length=1, max_length=200)] | None = None
    """What the run is called in lists."""
    project: Label | None = None
    """The project that the run belongs to. Lists and tables can be narrowed to one."""
    tags: Annotated[list[Label], Field(max_length=MAX_TAGS), BeforeValidator(_as_tags)] | None = None
    """Words to find the run by, as in tags=paper,baseline."""
    data: DataSpec | None = None
    """Labelled images or texts, to train on with no code."""
    trial: str | None = None
    """Your model in Stoker's loop, as file.py:Class."""
    command: CommandLine | None = None
    """Your own program. {seed}, and {name} for each of params, are filled in."""
    model: ModelSpec | None = None
    """The network and its first weights."""

    epochs: Annotated[Positive, Field(le=10**9)] | None = None
    """Passes over the training set."""
    steps: Count | None = None
    """Optimizer updates, instead of epochs."""
    budget: DurationText | None = None
    """About how long a data run may train, instead of epochs or steps. It also bears on the choice of model."""
    batch_size: Count | None = None
    """Samples in one update."""
    accumulate: Count | None = None
    """Micro-batches that a batch is cut into, to save memory."""
    seed: Annotated[Whole, Field(ge=0, lt=2**53)] | None = None
    """Drawn and recorded if absent."""
    shuffle: bool | None = None
    """Take the samples in a new order each epoch."""
    deterministic: bool | None = None
    """Use only GPU kernels that give the same result every time."""
    precision: Literal["float32", "bfloat16", "float16"] | None = None
    """The type that the forward pass computes in. Weights stay float32."""
    compile: bool | None = None
    """Train through torch.compile. Default: only for a data run on one GPU that looks long enough to repay it."""
    loader_workers: Annotated[Whole, Field(ge=0, le=256)] | None = None
    """Processes that load samples ahead of need. The result does not depend on their number."""
    optimizer: OptimizerSpec | None = None
    """How weights are updated."""
    clip_grad_norm: Positive | None = None
    """The largest norm that the gradient may have."""
    schedule: ScheduleSpec | None = None
    """How the learning rate changes."""
    augment: AugmentSpec | None = None
    """Random changes to training images, or none."""
    ema: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """Validate and keep a moving average of the weights, with this decay. 0 turns it off."""
    validate_every: IntervalText | None = None
    """In epochs, steps or minutes, or never. The last step is validated too."""
    checkpoint_every: IntervalText | None = None
    """In epochs, steps or minutes. A new best, a stop and the end always save."""
    keep_checkpoints: Count | None = None
    """How many of the newest checkpoints stay, beside the best. Default: 2."""
    best: BestSpec | None = None
    """Which checkpoint counts as best."""

    search: SearchSpec | None = None
    """Make this a sweep: many runs that differ in some keys, judged by `best`."""

    params: dict[str, Any] | None = None
    """Your own values."""
    python: str | None = None
    """The interpreter of a trial or command. Default: the python on your PATH."""
    setup: CommandLine | None = None
    """A command that runs before each attempt."""
    share: Annotated[list[Text], BeforeValidator(_as_list)] | None = None
    """Paths that the run reads and writes in place. Whatever else it writes goes to copies of its own."""
    tensorboard: Annotated[Text, Field(max_length=200)] | None = None
    """Read a command's TensorBoard event files from this folder only. Default: wherever it writes them."""
    metrics: Patterns | None = None
    """Curves from a command's output, as name: regular expression. Default: common printed forms are recognised."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Text] | None = None
    """Environment variables."""

    resources: ResourcesSpec | None = None
    """GPUs and CPU slots."""
    parallel: ParallelSpec | None = None
    """Train in several processes. Default: ddp for Stoker's loop on several GPUs; a command starts once."""
    priority: Annotated[Whole, Field(ge=-1000, le=1000)] | None = None
    """Higher goes first, and may preempt lower. Default: 0."""
    after: Text | None = None
    """Start only when this run has finished."""
    time_limit: DurationText | None = None
    """Pause the run when it has run for this long."""
    max_restarts: Annotated[Whole, Field(ge=0, le=10**6)] | None = None
    """Failures in a row without a new checkpoint that are retried. Default: 3; a command that has never saved, 0."""
    hang_timeout: DurationText | None = None
    """Retry after this long with no progress and no output. Default: 30 minutes; for a command, never."""
    stop_grace: DurationText | None = None
    """How long a run may take to answer a stop, and again to save, before it is killed. Default: 30 seconds."""
    resume_args: Arguments | None = None
    """For a command that saves by itself: added once it has a checkpoint. {checkpoint} is the newest one's path."""
    checkpoints: Annotated[Text, Field(min_length=1, max_length=1000), BeforeValidator(one_place)] | None = None
    """Where such a command saves: a file, a folder or a pattern such as out/checkpoint-*."""
    stop_signal: StopSignal | None = None
    """The signal that makes such a command save and exit. Default: SIGTERM."""

    @property
    def kind(self) -> Kind:
        return "data" if self.data else "trial" if self.trial else "command"

    @property
    def is_sweep(self) -> bool:
        return bool(self.search or (self.data and self.data.folds and not self.data.fold))

    @property
    def parallelism(self) -> ParallelSpec | None:
        """`parallel` with every choice made. None for a run of one plain process."""
        workers = (self.resources and (self.resources.gpu_count or self.resources.machines)) or 1
        if self.parallel is None and (self.command or workers == 1):
            return None
        return (self.parallel or ParallelSpec()).completed(workers)

    @classmethod
    def section(cls, key: str) -> type[Section] | None:
        """The model of a key that has keys of its own."""
        options = get_args(cls.model_fields[key].annotation) if key in cls.model_fields else ()
        return next((option for option in options if isinstance(option, type) and issubclass(option, Section)), None)

    @classmethod
    def takes(cls, kind: Kind, key: str) -> bool:
        if key in ("tensorboard", "metrics"):
            return kind == "command"
        if key in _SELF_SAVING_KEYS:
            return kind == "command"
        return key == kind if key in _NO_EFFECT else key not in _NO_EFFECT[kind][0]

    @classmethod
    def hint(cls, key: str) -> str:
        sections = {name: section for name in cls.model_fields if (section := cls.section(name))}
        nested = [f"{name}.{inner}" for name, section in sections.items() for inner in section.model_fields]
        if same := [each for each in nested if each.endswith(f".{'lr' if key == 'learning_rate' else key}")]:
            return f" Did you mean {' or '.join(map(repr, same))}?"
        if key.startswith("warmup_"):
            return ScheduleSpec.hint("warmup_steps")
        return did_you_mean(key, [*cls.model_fields, *nested]) or " Your own values go under params."

    @field_validator("trial")
    @classmethod
    def _names_a_class(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[^\x00]+:[\w.]+", value):
            raise ValueError(f"expected a file and a class, as in train.py:Mine, but found {value!r}")
        return value

    @field_validator("tensorboard")
    @classmethod
    def _is_the_runs_own(cls, value: str | None) -> str | None:
        if value is not None and os.path.normpath(value).split("/")[0] in ("", ".", ".."):
            raise ValueError(
                f"expected a folder inside the one that the command starts in, such as runs, but found {value!r}. "
                "Each run has its own copy of that, which keeps their curves apart"
            )
        return value and os.path.normpath(value)

    @field_validator("share")
    @classmethod
    def _names_paths(cls, value: list[str] | None) -> list[str] | None:
        if value and "" in value:
            raise ValueError("expected a path, such as out, or several, such as out,data/cache")
        return value

    @field_validator("params", mode="before")
    @classmethod
    def _plain_values(cls, value: Any) -> Any:
        try:
            return json.loads(json.dumps(value, allow_nan=False, default=os.fspath))
        except (TypeError, ValueError):
            raise ValueError("expected only text, finite numbers, true, false, null, lists and mappings") from None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        kinds = [kind for kind in get_args(Kind) if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"Give exactly one of data, trial and command. Found: {' and '.join(kinds) or 'none'}")
        refused, why = _NO_EFFECT[self.kind]
        for key in sorted(refused):
            if getattr(self, key) not in (None, {}):
                raise KeyProblem(key, f"has no effect here: {why}")
        if self.tensorboard and not self.command:
            raise KeyProblem("tensorboard", "is for a command. `stoker metrics RUN --tensorboard DIR` exports any run")
        if self.metrics is not None and not self.command:
            raise KeyProblem("metrics", "is for what a command prints. A trial's `step` returns its metrics")
        if self.compile and self.deterministic:
            raise KeyProblem("compile", "compiled kernels may vary, which deterministic forbids. Remove one of them")
        if self.epochs and self.steps:
            raise KeyProblem("steps", "give epochs or steps, not both")
        if self.budget and not self.data:
            raise KeyProblem("budget", f"only a data run can be planned by time. Give a {self.kind} a time_limit")
        if self.accumulate and self.batch_size and self.accumulate > self.batch_size:
            raise KeyProblem(
                "accumulate", f"a batch of {self.batch_size} cannot be cut into {self.accumulate} micro-batches"
            )
        if self.model and not self.data and not (self.model.warm_start and len(self.model.dump()) == 1):
            raise KeyProblem(
                "model", f"a {self.kind} builds its own model, so this takes only run:ID, for first weights"
            )
        if self.best and self.best.patience and (self.command or self.validate_every == "never"):
            raise KeyProblem("best.patience", "has no effect, since it counts the validations of Stoker's loop")
        if "CUDA_VISIBLE_DEVICES" in (self.env or {}):
            raise KeyProblem("env.CUDA_VISIBLE_DEVICES", "the queue sets this. Choose GPUs with resources.gpus")
        return self

    @model_validator(mode="after")
    def _can_resume(self) -> Self:
        if self.command:
            require_resumable(self.command, self.resume_args, self.checkpoints)
        elif given := sorted(key for key in _SELF_SAVING_KEYS if getattr(self, key)):
            raise KeyProblem(given[0], "is for a command that saves by itself. Stoker's loop saves and resumes anyway")
        return self

    @model_validator(mode="after")
    def _workers_fit(self) -> Self:
        parallel, machines = self.parallelism, (self.resources and self.resources.machines) or 1
        if machines > 1 and not parallel:
            raise KeyProblem("resources.machines", "a command starts only once. Add parallel=ddp to start ranks")
        if parallel and (parallel.workers or 1) % machines:
            raise KeyProblem(
                "parallel.workers", f"{parallel.workers} cannot be divided evenly among {machines} machines"
            )
        if self.command and parallel and parallel.strategy != "ddp":
            raise KeyProblem(
                "parallel.strategy", f"{parallel.strategy} needs Stoker's loop. For a command, give only workers"
            )
        if self.command or not parallel:
            return self
        workers, gpus = parallel.workers or 1, self.resources.gpu_count if self.resources else 0
        if gpus and workers != gpus:
            raise KeyProblem(
                "parallel.workers",
                f"each worker takes one GPU, but there are {workers} workers for {gpus}. Give only one of the two",
            )
        for key, value in parallel.settings.items():
            _require_agreement(key, getattr(self, key), value)
        if parallel.strategy == "deepspeed" and self.precision == "float16":
            raise KeyProblem("precision", "float16 is not supported with deepspeed. Use bfloat16 or float32")
        if self.batch_size and self.batch_size < workers and not parallel.is_elastic:
            raise KeyProblem(
                "batch_size",
                f"counts the samples of all workers together, so {self.batch_size} is too few for {workers}",
            )
        return self


Spec = with_task_keys(Spec, "RunKeys")  # type: ignore[misc]


def _require_agreement(key: str, given: Any, configured: Any) -> None:
    """`configured` is what DeepSpeed's config says of the same thing."""
    try:
        configured = Spec.parse({"trial": "a:b", key: configured}).dump()[key]
    except SpecError as error:
        raise KeyProblem("parallel.config", f"as a spec, it is not valid. {error}") from None
    pairs = {key: (given, configured)}
    if isinstance(given, Section):
        pairs = {f"{key}.{name}": (given.dump().get(name), value) for name, value in configured.items()}
    for name, (ours, theirs) in pairs.items():
        if ours not in (None, theirs):
            raise KeyProblem(name, f"is {ours}, but parallel.config makes it {theirs}. Give it in one place")
