"""Where a run came from, how it is repeated or forked, and how two runs differ."""

from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

_Line = Annotated[str, Field(max_length=4096)]


class Repository(TypedDict):
    """What git said of the submitted folder."""

    commit: _Line
    branch: _Line | None
    remote: _Line | None
    # The files that differ from the commit.
    changed: Annotated[list[_Line], Field(max_length=1000)]
    diff: Annotated[str, Field(max_length=2**20)]


class Provenance(TypedDict):
    """What is not known is null or empty: git's part outside a repository, and the rest until the run has started."""

    commit: str | None
    dirty: bool | None
    branch: str | None
    remote: str | None
    changed: list[str]
    # The uncommitted changes as a patch, without keys, hidden files and large files.
    diff: str
    # Of its newest attempt.
    python: str | None
    executable: str | None
    packages: dict[str, str]
    driver: str | None
    gpus: list[str]


class LineageView(TypedDict):
    how: Literal["rerun", "fork"]
    # It may have been removed since.
    run: str
    # Of the checkpoint that it began from.
    step: int | None
    changes: list[str]
    notes: list[str]


class Rerun(TypedDict, total=False):
    # By dotted key. Null leaves a key open, and `search.space.KEY` makes a sweep.
    overrides: dict[str, Any]
    # The same as on the command line, such as `optimizer.lr=0.01`.
    typed: Annotated[list[str], Field(max_length=1000)]
    # To add to a command.
    arguments: Annotated[list[str], Field(max_length=1000)]
    # These four are as in a submission.
    id: Annotated[str, Field(pattern="^[a-z][a-z0-9]{7}$")]
    user: Annotated[str, Field(max_length=100)]
    secrets: dict[str, str]
    spellings: dict[str, dict[str, Annotated[str, Field(pattern=r"^[^\x00]*$")]]]


class Fork(Rerun, total=False):
    # `last` (the default), `best` or a step.
    checkpoint: Annotated[str, Field(max_length=20)]


class FileChange(TypedDict):
    path: str
    change: Literal["added", "removed", "changed"]
    # A unified diff. Empty for a file that is large or no text.
    patch: str


class RunDiff(TypedDict):
    """Only what differs. Each list holds the first run's value and the second's, with null for none."""

    runs: list[str]
    settings: dict[str, list[Any]]
    code: list[FileChange]
    packages: dict[str, list[str | None]]
    # The commit, Python, the driver and the GPUs.
    environment: dict[str, list[Any]]
    # What could not be compared.
    notes: list[str]
