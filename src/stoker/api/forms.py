"""A spec as a form: its fields, and what the server makes of what was typed into them."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from stoker.api.base import FieldProblem
from stoker.api.runs import CodeUpload, FileView, Kind
from stoker.spec.limits import MAX_SPEC_BYTES

Typed = Annotated[str, Field(max_length=MAX_SPEC_BYTES)]
# A mapping is typed as one `name=value` on each line.
Shape = Literal["value", "fraction", "path", "mapping"]


class FormField(TypedDict):
    # Dotted, as in an override.
    key: str
    label: str
    # None for the few that the form places itself.
    group: str | None
    description: str
    # What an empty field means, where a draft knows no default.
    placeholder: str
    options: list[str]
    shape: Shape
    kinds: list[Kind]
    # The tasks that take it. None if all do.
    tasks: list[str] | None
    # The kind of dataset that takes it. None if both do.
    input: Literal["image", "text"] | None
    # The names of its section that take it, such as the optimizers with a momentum. None if all do.
    only_for: list[str] | None


class DraftRequest(TypedDict, total=False):
    """One of the three ways of writing a spec. Fields are read like overrides, so a comma list makes a sweep."""

    fields: Annotated[dict[str, Typed], Field(max_length=1000)]
    yaml: Typed
    spec: dict[str, Any]
    # Beside `spec`, which cannot tell how its numbers were typed.
    spellings: dict[str, dict[str, Typed]]


class SchedulePreview(TypedDict):
    # Of the run, or of its `first_epochs`.
    percent: list[float]
    # A share of the learning rate.
    factor: list[float]
    # None where the run chooses it.
    rate: float | None
    # How many are drawn, where the rate goes by epochs and their number is not known yet.
    first_epochs: int | None
    # On what could not be drawn.
    notes: list[str]


class Draft(TypedDict):
    fields: dict[str, str]
    yaml: str
    spec: dict[str, Any]
    # As a `Submission` takes them.
    spellings: dict[str, dict[str, str]]
    problems: list[FieldProblem]
    # None for a spec that is no sweep.
    runs: int | None
    # What empty fields stand for, as far as that is known before the run starts.
    defaults: dict[str, str]
    schedule: SchedulePreview | None
    # Names for `model.name` that suit the dataset, by heading.
    networks: dict[str, list[str]]
    # Keys that the dataset's models have no use for.
    idle: list[str]


class AugmentRequest(TypedDict):
    dataset: str
    augment: dict[str, Any]
    seed: Annotated[int, Field(ge=0, lt=2**31)]


class Augmented(TypedDict):
    """PNGs in base64."""

    original: str
    changed: list[str]


class Origin(TypedDict):
    """What a run was made from, for making another."""

    spec: dict[str, Any]
    spellings: dict[str, dict[str, str]]
    files: list[FileView]


class CodeRequest(TypedDict):
    # A run whose code is the starting point.
    base: str | None
    files: dict[str, str]


class PreparedCode(TypedDict):
    """Parts of a `Submission`."""

    code: CodeUpload
    environment: dict[str, str]
