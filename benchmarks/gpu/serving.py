"""The parts that check the server: its queue, its shares of a GPU, and its readings."""

import csv
import subprocess
import time
from pathlib import Path

from benchmarks.gpu.bench import Bench
from benchmarks.gpu.checks import Check
from benchmarks.gpu.images import CLASSES, draw_images
from stoker.hardware.gpus import GpuReader
from stoker.hardware.samples import GpuReading
from stoker.launch.plan import Plan

_ENDLESS = 10**7
_SHARE = 0.4
# For each reading: nvidia-smi's name and unit, and how far apart two readings a moment apart may be.
_READINGS = {
    "memory_total": ("memory.total", 2**20, 2),
    "memory_used": ("memory.used", 2**20, 64),
    "utilization": ("utilization.gpu", 1, 20),
    "temperature": ("temperature.gpu", 1, 3),
    "power": ("power.draw", 1, 40),
}


def queue(bench: Bench) -> None:
    first = bench.lab.command("train", bench.small_images, f"steps={bench.sizes.steps}", "--detach")["id"]
    second = None
    with bench.check("`stoker train FOLDER` learns with the defaults, and its hardware is recorded") as check:
        bench.until(first, lambda run: run["attempts"])
        second = bench.submit(command="python devices.py")
        run = bench.expect_learned(check, first)
        chosen = ", ".join(f"{key}={run['spec'][key]}" for key in ("precision", "batch_size", "compile"))
        check.expect(len(run["gpus"]) == bench.on_gpu, f"it held {len(run['gpus'])} GPUs, and chose {chosen}")
        name = "gpu/0/memory" if bench.on_gpu else "cpu/memory"
        peak = max(bench.client.metrics(first, [name]).get(name, {}).get("value", []), default=0)
        check.expect(peak, f"{name} reached {peak / 2**20:.0f} MiB")
    with bench.check("A command waits for its turn, and then sees the GPU that it was given") as check:
        run = bench.finished(second or bench.submit(command="python devices.py"))
        gap = run["history"][0]["began"] - bench.client.show(first)["history"][-1]["ended"]
        check.expect(gap >= 0, f"it began {gap:.2f} s after the first run ended")
        given = [uuid.partition("-")[2] for uuid in run["gpus"]]
        seen = [line.split()[-1] for line in bench.client.logs(run["id"]).splitlines() if "Computed on" in line]
        check.expect(seen == given and len(seen) == bench.on_gpu, f"it was given {given}, and computed on {seen}")
    with bench.check("`stoker predict` labels new images") as check:
        answers = bench.client.predict(first, draw_images(bench.folder / "new", 5 * CLASSES, (32, 32), seed=1))
        right = sum(answer["label"] == Path(answer["path"]).parent.name for answer in answers)
        check.expect(right >= 4 * CLASSES, f"{right} of {5 * CLASSES} are right")
    with bench.check("A large folder is predicted on the GPU, as on the CPU") as check:
        many, jobs = draw_images(bench.folder / "many", 120, (32, 32), seed=2), set()
        answers = bench.client.predict(first, many, on_progress=lambda job: jobs.add(job["id"]))
        job = bench.lab.home.job(*jobs)
        held = [len(Plan.read(job.attempt(number)).gpus) for number in job.attempt_numbers()]
        check.expect(held == [bench.on_gpu], f"its attempts held {held} GPUs")
        (alone,) = bench.client.predict(first, answers[0]["path"])
        gap = max(abs(chance - answers[0]["probabilities"][name]) for name, chance in alone["probabilities"].items())
        check.expect(gap < 1e-4, f"a probability is {gap:.1e} from the CPU's")


def sharing(bench: Bench) -> None:
    with bench.check("Two runs with resources.gpu_memory learn side by side") as check:
        share = next((f"{_SHARE * gpu['memory_total'] / 2**20:.0f}MiB" for gpu in bench.gpus()), None)
        spec = {"schedule": "fixed", "compile": False, "resources": {"gpu_memory": share, "cpus": bench.sizes.cpus}}
        runs = [bench.submit_classifier(steps=_ENDLESS, **spec) for _ in range(2)]
        # Neither ends by itself, so from here on their steps are taken at the same time.
        starts = [bench.until(run, lambda each: each["step"])["step"] for run in runs]
        for run, start in zip(runs, starts, strict=True):
            bench.until(run, lambda each, start=start: each["step"] >= start + bench.sizes.steps)
        details = [bench.client.show(run) for run in runs]
        for each in details:
            loss, device = each["summary"]["train/loss"], each["history"][-1]["device"]
            holds = each["state"] == "running" and loss < 1 and device.startswith("CPU") != bench.on_gpu
            check.expect(holds, f"{each['state']} on {device}, with loss {loss:.3f} at step {each['step']}")
        held = {uuid for each in details for uuid in each["gpus"]}
        check.expect(len(held) == bench.on_gpu, f"between them they hold {len(held)} GPUs")


def readings(bench: Bench) -> None:
    with bench.check("Under load, they agree with nvidia-smi's") as check:
        bench.until(bench.submit(trial="trials.py:Busy", steps=_ENDLESS), lambda run: run["step"] > 10)
        # Utilization and power are means over the last second or so.
        time.sleep(bench.sizes.round_seconds)
        gpus = GpuReader().read(timeout=10).devices.values()
        check.expect(len(gpus) == bench.gpu_count, f"NVML lists {len(gpus)} GPUs")
        if whole := [gpu for gpu in gpus if not gpu.parent]:
            compare_readings(check, *whole)
        else:
            check.conclude("skipped", "there is no whole GPU to read")


def compare_readings(check: Check, gpu: GpuReading) -> None:
    """Each reading must be close to nvidia-smi's, or unknown to both."""
    names = ",".join(name for name, _, _ in _READINGS.values())
    query = ["nvidia-smi", f"--id={gpu.index}", f"--query-gpu={names}", "--format=csv,noheader,nounits"]
    (row,) = csv.reader(subprocess.check_output(query, text=True, timeout=60).splitlines(), skipinitialspace=True)
    for (field, (_, unit, tolerance)), said in zip(_READINGS.items(), row, strict=True):
        ours = None if (value := getattr(gpu, field)) is None else round(value / unit, 1)
        # It prints [N/A] or [Not Supported] for what the driver does not give.
        theirs = None if said.startswith("[") else float(said)
        is_close = ours is theirs if ours is None or theirs is None else abs(ours - theirs) <= tolerance
        check.expect(is_close, f"{field} is {ours} against {theirs}")
