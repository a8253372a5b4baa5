"""How the machines have been used."""

from typing_extensions import TypedDict


class DeviceHistory(TypedDict):
    # A card's UUID, or a machine's name for its processors and memory.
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
