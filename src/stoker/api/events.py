"""What the live stream sends."""

from typing_extensions import TypedDict

from stoker.api.runs import RunView


class Changes(TypedDict):
    """All that changed since the last message. A run is also sent when it has new points or output."""

    runs: list[RunView]
    removed_runs: list[str]
    # Ids to fetch again.
    datasets: list[str]
    jobs: list[str]
    sweeps: list[str]
