"""Work other than training, such as importing a dataset."""

from typing import Any, Literal

from typing_extensions import TypedDict

JobState = Literal["queued", "running", "finished", "failed"]


class JobView(TypedDict):
    id: str
    kind: str
    state: JobState
    reason: str | None
    done: int
    total: int | None
    result: Any
