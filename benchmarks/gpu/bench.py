"""What a part works with: a server, images, the sizes that suit the device, and its checklist."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.gpu.checks import Check, Checklist
from benchmarks.gpu.images import draw_images
from benchmarks.user_lab import UserLab
from stoker.client.connection import ACTIVE

_LEAST_ACCURACY = 0.9
_IDLE_SECONDS = 20
# Longer than the hang_timeout of a run, which says more.
_PATIENCE_SECONDS = 240


class Sizes(NamedTuple):
    """All that differs between a real check and its rehearsal, beside the device."""

    small_images: int
    batch_size: int
    # Enough to learn the images.
    steps: int
    # In place of the ResNets, which take minutes to compile.
    stand_in: str | None
    photos: int
    photo_batch_size: int
    photo_size: tuple[int, int]
    photo_side: int
    # Of a speed measurement.
    warm_up_steps: int
    round_seconds: float
    # Of a run that does not say, where None is Stoker's choice.
    cpus: int | None


_SIZES = {
    "cuda": Sizes(12_800, 128, 300, None, 2560, 64, (500, 375), 224, 30, 2, None),
    "cpu": Sizes(320, 16, 60, "lenet", 128, 16, (100, 75), 32, 3, 0.2, 1),
}


class Bench(Checklist):
    """Its server sees only the GPUs of CUDA_VISIBLE_DEVICES, and in a rehearsal none."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder)
        self.folder, self.device, self.sizes = folder, device, _SIZES[device]
        self.on_gpu = device == "cuda"
        self.lab = UserLab(folder)
        self.client = self.lab.client
        shutil.copytree(Path(__file__).with_name("submitted"), self.lab.work, dirs_exist_ok=True)
        self.gpu_count = len(os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split())
        # The driver may be waking, or the runs of the part before still giving their memory back.
        deadline = time.monotonic() + _IDLE_SECONDS
        while sum(not (gpu["foreign"] or gpu["lost"]) for gpu in self.gpus()) < self.gpu_count:
            if time.monotonic() > deadline:
                gaps = " ".join(gap for machine in self.client.top()["machines"] for gap in machine["gaps"])
                sys.exit(f"A GPU is in use, or does not answer. Name idle ones in CUDA_VISIBLE_DEVICES. {gaps}")
            time.sleep(1)

    def gpus(self) -> list[Any]:
        """As the server sees them now."""
        return [gpu for machine in self.client.top()["machines"] for gpu in machine["gpus"]]

    def network(self, name: str) -> str:
        """The name itself, or in a rehearsal that of a small stand-in."""
        return self.sizes.stand_in or name

    @cached_property
    def small_images(self) -> str:
        """A folder of 32 px images."""
        return draw_images(self.folder / "small", self.sizes.small_images, (32, 32))

    def submit(self, **spec: Any) -> str:
        """Queue a run that is not retried, and that shows its stacks if it hangs. Returns its id."""
        usual = {"max_restarts": 0, "hang_timeout": "3 minutes", "seed": 1, "resources": {"cpus": self.sizes.cpus}}
        return str(self.client.train(self.lab.spec_file(**usual | spec))["id"])

    def submit_classifier(self, **spec: Any) -> str:
        """Queue a run that learns the small images, and is validated at its end."""
        steps = spec.get("steps", self.sizes.steps)
        usual = {"data": self.small_images, "model": "convnet", "batch_size": self.sizes.batch_size}
        return self.submit(**usual | {"steps": steps, "validate_every": f"{steps} steps"} | spec)

    def until(self, run: str, condition: Callable[[Any], object]) -> Any:
        """The run, once the condition holds. It is an error if the run ends first, or takes minutes."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition(detail := self.client.show(run)):
            if detail["state"] not in ACTIVE or time.monotonic() > deadline:
                raise RuntimeError(self.lab.ending(run))
            time.sleep(0.1)
        return detail

    def finished(self, run: str) -> Any:
        """The run, once it has finished. Any other end is an error."""
        return self.until(run, lambda detail: detail["state"] == "finished")

    def expect_learned(self, check: Check, run: str) -> Any:
        """Wait for a classifier, which must have learned its images on the right device. Returns the run."""
        detail = self.finished(run)
        device, accuracy = detail["history"][-1]["device"], detail["summary"]["val/accuracy"]
        holds = accuracy >= _LEAST_ACCURACY and device.startswith("CPU") != self.on_gpu
        check.expect(holds, f"accuracy {accuracy:.3f} after {detail['step']} steps on {device}")
        return detail

    def judge(self, check: Check, ratio: float, least: float) -> None:
        """Hold a ratio of speeds against its target, which only a GPU has to reach."""
        if self.on_gpu:
            check.conclude("passed" if ratio >= least else "MISSED", f"ratio {ratio:.3f}, target {least:g}")
        else:
            check.conclude("skipped", f"ratio {ratio:.3f}, but the target of {least:g} is for a GPU")


def notices(run: Any) -> list[str]:
    """What Stoker told the run's user."""
    return [notice["message"] for notice in run["notices"]]


def speeds(name: str, rates: list[float]) -> str:
    """A contender's figure in each round."""
    return f"{name}: {', '.join(f'{rate:.0f}' for rate in rates)} images/s"
