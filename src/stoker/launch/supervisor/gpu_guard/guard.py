"""The supervisor's side of the guard."""

import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from stoker.hardware.gpus import GpuReader
from stoker.hardware.torch_build import TorchBuild, explain
from stoker.launch.plan import Plan
from stoker.launch.site import stoker_gpu_guard as site
from stoker.launch.site import with_site
from stoker.runtime.files import read_json
from stoker.runtime.folders import AttemptFolder

# A setup command may be what installs a fitting torch.
DURING_SETUP = {site.CHECK: "0"}
_WAYS_ROUND = (
    f"To run on the CPU, give resources.gpus=0; if something other than torch uses the GPU, env.{site.CHECK}=0."
)
_LONGEST_PAUSE = 30.0


def gpu_variables(attempt: AttemptFolder, plan: Plan, variables: Mapping[str, str]) -> dict[str, str]:
    """What to add to `variables`, so that a program sees its own GPUs and no others."""
    given = ",".join(plan.gpus if plan.cuda_names is None else plan.cuda_names)
    added = {site.VISIBLE: given, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    if plan.cuda_names is None:
        return added
    # Stoker's own worker judges its torch itself.
    added |= {site.CHECK: "0"} if plan.will_listen else {}
    return added | {site.GIVEN: given, site.FILES: _prefix(attempt)} | with_site(variables)


def shell_variables(gpus: Sequence[str] | None, variables: Mapping[str, str]) -> dict[str, str]:
    """The same for a shell, whose user sees for themselves whether their torch works."""
    added = {site.VISIBLE: (given := ",".join(gpus or ())), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return added if gpus is None else added | {site.GIVEN: given, site.CHECK: "0"} | with_site(variables)


class GpuGuard:
    """Learns whether a command's own torch has found that it cannot use the run's GPUs."""

    def __init__(self, attempt: AttemptFolder, plan: Plan) -> None:
        self._gpus = plan.gpus
        self._prefix = Path(_prefix(attempt))
        self._verdict = Path(_prefix(attempt) + site.REFUSED)
        self._is_searching = bool(plan.gpus) and not plan.will_listen
        self._pause, self._searched_at = 1.0, time.monotonic()
        self._suspects: set[int] = set()
        # Kept, or subprocess would collect its status before the supervisor does.
        self._probe: subprocess.Popen[bytes] | None = None

    @property
    def has_refused(self) -> bool:
        return bool(self._gpus) and self._verdict.exists()

    def reason(self) -> str:
        verdict = read_json(self._verdict)
        why = explain(TorchBuild(**verdict["build"]), GpuReader(self._gpus).read(timeout=15), verdict["failure"])
        return f"{why}\n{_WAYS_ROUND}"

    def search(self, pids: Iterable[int]) -> None:
        """Find a torch that was loaded unseen, by a Python that ignores PYTHONPATH or was given another."""
        if not self._is_searching or time.monotonic() - self._searched_at < self._pause:
            return
        if any(self._prefix.parent.glob(f"{self._prefix.name}*.tried")):
            self._is_searching = False
            return
        # Twice in a row, by when a program has also loaded whatever else it computes with.
        before, self._suspects = self._suspects, set(filter(_computes_with_torch, pids))
        self._pause = 2.0 if self._suspects - before else min(2 * self._pause, _LONGEST_PAUSE)
        self._searched_at = time.monotonic()
        for pid in before & self._suspects:
            with suppress(OSError, psutil.Error, IndexError):
                self._probe = _import_torch_as(psutil.Process(pid))
                self._is_searching = False
                return


def _prefix(attempt: AttemptFolder) -> str:
    return str(attempt.path / f"torch-{attempt.part}-")


def _computes_with_torch(pid: int) -> bool:
    try:
        mapped = Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False
    others = (f"-packages/{name}".encode() for name in site.OTHER_FRAMEWORKS)
    return b"/libtorch_python" in mapped and not any(name in mapped for name in others)


def _import_torch_as(process: psutil.Process) -> subprocess.Popen[bytes]:
    variables, python = process.environ(), process.cmdline()[0]
    return subprocess.Popen(
        [shutil.which(python, path=variables.get("PATH")) or python, "-c", "import torch"],
        cwd=process.cwd(),
        env=variables | with_site(variables),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
