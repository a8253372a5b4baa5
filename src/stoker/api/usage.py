"""How the machines have been used."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict


class DeviceHistory(TypedDict):
    # A GPU's UUID, or a machine's name for its processors and memory.
    device: str
    time: list[float]
    # By the names of `GpuView` and `MachineView`: the mean over the stretch that ends at each time.
    readings: dict[str, list[float | None]]


class UserUsage(TypedDict):
    user: str
    runs: int
    hours: float
    gpu_hours: float
    energy_joules: float | None


class DiskItem(TypedDict):
    # A run's id, or a dataset's NAME@VERSION.
    id: str
    name: str
    user: str
    bytes: int
    # What a cleaning would free.
    spare: int


class DiskUse(TypedDict):
    """Largest first. A run's curves are in the database."""

    runs: list[DiskItem]
    datasets: list[DiskItem]
    database: int
    uploads: int
    # Sweeps' inputs, the results of jobs, and frozen features.
    other: int
    free: int


class CleaningRequest(TypedDict):
    # Leave what ended, or was added, less than this long ago.
    days: Annotated[float, Field(ge=0, le=10**6)]
    # False only says what would go.
    delete: bool


class Cleaning(TypedDict):
    runs: list[DiskItem]
    datasets: list[DiskItem]
    bytes: int
