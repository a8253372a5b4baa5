"""Why an installed PyTorch cannot use this machine's GPUs, and the command that installs one that can."""

from __future__ import annotations

import platform
import re
import runpy
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import util
from pathlib import Path
from typing import NamedTuple

from stoker.hardware.gpus import GpuReader
from stoker.hardware.samples import GpuReading, GpuSample

_WHEELS = "https://download.pytorch.org/whl"
_COMPILED_TOGETHER = ("torch", "torchvision", "torchaudio")
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
"""By CUDA's major version. Within one, a build runs on any driver."""


class _Wheel(NamedTuple):
    cuda: tuple[int, int]
    releases: tuple[tuple[int, int], tuple[int, int]]
    """The first and last release of torch that was published for it."""
    capabilities: tuple[tuple[int, int], tuple[int, int]]
    """The oldest and newest GPU that it has kernels for."""

    def runs_on(self, gpu: GpuReading) -> bool:
        oldest, newest = self.capabilities
        if platform.machine() == "aarch64":
            oldest = (8, 0)
        return gpu.capability is None or oldest <= gpu.capability <= newest


_CURRENT = (99, 0)
# The first that fits is chosen, so the one that suits the most drivers and GPUs leads.
_PUBLISHED = (
    _Wheel((12, 6), ((2, 6), _CURRENT), ((5, 0), (9, 9))),
    _Wheel((13, 0), ((2, 9), _CURRENT), ((7, 5), (12, 9))),
    _Wheel((12, 8), ((2, 7), (2, 11)), ((7, 5), (12, 9))),
    _Wheel((11, 8), ((2, 0), (2, 7)), ((5, 0), (9, 9))),
)


@dataclass(frozen=True)
class TorchBuild:
    """The PyTorch of one interpreter."""

    python: str
    versions: dict[str, str]
    """Of torch, and of the installed packages that are compiled against it."""
    cuda: str | None
    """The CUDA that it was built for."""
    has_pip: bool = True

    @classmethod
    def installed(cls) -> TorchBuild:
        """This interpreter's, found without loading torch."""
        # Loaded here, since each supervisor imports this module and few ask.
        from importlib import metadata

        versions = {name: found.version for name in _COMPILED_TOGETHER for found in metadata.distributions(name=name)}
        if loaded := sys.modules.get("torch.version"):
            built = vars(loaded)
        else:
            spec = util.find_spec("torch")
            built = runpy.run_path(str(Path(spec.origin).with_name("version.py"))) if spec and spec.origin else {}
        return cls(sys.executable, versions, built.get("cuda"), util.find_spec("pip") is not None)


def why_unusable(failure: str | None = None) -> str:
    """Why this interpreter's PyTorch cannot use the visible GPUs, and the command that mends it.

    Args:
        failure: What PyTorch raised when it was tried, if anything.

    Returns:
        A few sentences for the user. A command, where there is one, stands alone on the last line.
    """
    return explain(TorchBuild.installed(), GpuReader().read(timeout=15), failure)


def explain(build: TorchBuild, sample: GpuSample, failure: str | None = None) -> str:
    """As `why_unusable`, for any interpreter's `build` and the GPUs in `sample`."""
    gpus = [gpu for gpu in sample.devices.values() if not gpu.unreachable]
    said = f" It said: {failure.strip().splitlines()[0].rstrip('.')}." if failure and failure.strip() else ""
    subject = f"PyTorch {build.versions.get('torch', '')}".strip()
    if not gpus:
        return f"{subject} cannot use the GPU.{said} {' '.join(sample.gaps)}".strip()
    driver = _numbers(sample.driver)[0] if sample.driver else None
    cause = _cause(build, gpus, sample.driver, driver, failure or "")
    return f"{subject} cannot use the GPU: {cause}.{said} {_cure(build, gpus, driver)}"


def _cause(
    build: TorchBuild, gpus: Sequence[GpuReading], driver_name: str | None, driver: int | None, failure: str
) -> str:
    if build.cuda is None:
        return "it was built for the CPU only, without CUDA"
    cuda = _numbers(build.cuda)
    needed = _OLDEST_DRIVER.get(cuda[0], 0)
    needs = f"it was built for CUDA {build.cuda}" + (f", which needs driver {needed} or newer" if needed else "")
    if driver is not None and driver < needed:
        return f"{needs}, and this machine's driver, {driver_name}, is too old"
    like = min(_PUBLISHED, key=lambda wheel: (wheel.cuda[0] != cuda[0], abs(wheel.cuda[1] - cuda[1])))
    for gpu in gpus:
        if gpu.capability and not like.runs_on(gpu):
            age = "new" if gpu.capability > like.capabilities[1] else "old"
            named = (
                f"GPU {gpu.index} ({gpu.name or 'unnamed'}, compute capability {'.'.join(map(str, gpu.capability))})"
            )
            return f"{named} is too {age} for the kernels of its build for CUDA {build.cuda}"
    if "kernel" in failure:
        return f"its build for CUDA {build.cuda} has no kernels for this model of GPU"
    if driver is None:
        return f"{needs}, and this machine's may be too old"
    return (
        f"CUDA did not start, though the build (CUDA {build.cuda}) suits the driver ({driver_name}). "
        "If `nvidia-smi` works, try `sudo nvidia-modprobe -u -c=0` or a reboot first"
    )


def _cure(build: TorchBuild, gpus: Sequence[GpuReading], driver: int | None) -> str:
    release = _numbers(build.versions.get("torch", "99.0"))[:2]
    suited = [wheel for wheel in _PUBLISHED if all(wheel.runs_on(gpu) for gpu in gpus)]
    if not suited:
        return "No published build has kernels for all of these GPUs: see https://pytorch.org/get-started/locally/."
    same_release = [wheel for wheel in suited if wheel.releases[0] <= release <= wheel.releases[1]]
    # An older release than the installed one may be too old for the code that uses it.
    choices = same_release or [wheel for wheel in suited if wheel.releases[1] > release] or suited
    driven = [wheel for wheel in choices if driver is None or driver >= _OLDEST_DRIVER[wheel.cuda[0]]]
    wheel = (driven or choices)[0]
    command = _command(build, wheel, pinned=bool(same_release))
    if driven:
        return f"Install a build that fits:\n{command}"
    oldest = _OLDEST_DRIVER[wheel.cuda[0]]
    return f"Update the NVIDIA driver to {oldest} or newer, and install a build that fits:\n{command}"


def _command(build: TorchBuild, wheel: _Wheel, pinned: bool) -> str:
    tag = f"cu{wheel.cuda[0]}{wheel.cuda[1]}"
    releases = {name: version.partition("+")[0] for name, version in build.versions.items()} or {"torch": ""}
    pinned = pinned and all(re.fullmatch(r"[\d.]+", release) for release in releases.values())
    packages = [f"{name}=={release}" if pinned else name for name, release in releases.items()]
    pip = [build.python, "-m", "pip", "install"] if build.has_pip else ["uv", "pip", "install", "-p", build.python]
    # Without force, any build of the same release counts as already installed.
    return shlex.join([*pip, "--force-reinstall", *packages, "--index-url", f"{_WHEELS}/{tag}"])


def _numbers(version: str) -> tuple[int, ...]:
    return (*map(int, re.findall(r"\d+", version)), 0, 0)
