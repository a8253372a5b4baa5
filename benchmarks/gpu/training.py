"""The parts that check Stoker's loop where a GPU behaves unlike a CPU."""

import os
import signal
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from benchmarks.gpu.bench import Bench, notices
from benchmarks.gpu.checks import Check
from stoker.spec.defaults import GRAPHS_VARIABLE

_EVERY_CHANGE = {"flip": "both", "rotate": 10, "shift": 2, "crop": 0.7, "color": 0.2, "noise": 0.05, "mixup": 0.4}
_CRAMPED_BATCH = 512


def precision(bench: Bench) -> None:
    runs = {
        name: bench.submit_classifier(model="networks.py:Telling", precision=name, optimizer={"lr": 0.01})
        for name in ("float16", "bfloat16")
    }
    # Under `deterministic`, PyTorch fills unwritten memory with NaN, so momentum that was never set cannot pass.
    skipping = bench.submit_classifier(
        model="networks.py:Overflowing",
        precision="float16",
        optimizer={"name": "sgd", "lr": 0.05},
        schedule="fixed",
        deterministic=True,
    )
    for name, run in runs.items():
        with bench.check(f"AdamW learns in {name}") as check:
            bench.expect_learned(check, run)
            told = [line for line in bench.client.logs(run).splitlines() if "Training in" in line]
            check.expect(any(f"torch.{name} on {bench.device}" in line for line in told), f"the network said {told}")
    with bench.check("SGD learns in float16 after a first step that overflows") as check:
        bench.expect_learned(check, skipping)
        was_skipped = "The first step changed no weight" in bench.client.logs(skipping)
        check.expect(was_skipped, f"the first step was {'skipped' if was_skipped else 'taken'}")


def resume(bench: Bench) -> None:
    with bench.check("With `deterministic`, a paused and then killed run ends on the bits of an unbroken one") as check:
        # Enough for several seconds, in which to interrupt it twice.
        steps = 3000 if bench.on_gpu else 1500
        spec = {
            "model": {"name": bench.network("resnet18"), "weights": "none", "size": 32},
            "steps": steps,
            "deterministic": True,
            "augment": _EVERY_CHANGE,
            "ema": 0.9,
        }
        broken = bench.submit_classifier(**spec, checkpoint_every=f"{steps // 12} steps", max_restarts=1)
        whole = bench.submit_classifier(**spec)
        bench.until(broken, lambda run: run["step"])
        bench.client.pause(broken)
        paused_at = bench.until(broken, lambda run: run["state"] == "paused")["step"]
        bench.client.resume(broken)
        # This checkpoint was copied from the device while training went on, which that of a pause is not.
        saved = bench.until(broken, lambda run: any(each["step"] > paused_at for each in run["checkpoints"]))
        os.kill(saved["pids"][0], signal.SIGKILL)
        runs = [bench.finished(run) for run in (broken, whole)]
        attempts = runs[0]["history"]
        starts = [attempt["first_step"] for attempt in attempts]
        check.expect(len(starts) == 3 and 0 < starts[1] < starts[2] < steps, f"attempts began at {starts} of {steps}")
        doubts = [attempt["inexact_because"] for attempt in attempts[1:] if not attempt["exact"]]
        check.expect(not doubts, f"Stoker calls it {f'inexact: {doubts}' if doubts else 'exact'}")
        _expect_same_weights(check, runs)


def graphs(bench: Bench) -> None:
    # AlexNet has dropout, and a float16 run scales its loss.
    cases = {"resnet18": {"size": 32, "precision": "bfloat16"}, "alexnet": {"size": 224, "precision": "float16"}}
    for name, case in cases.items() if bench.on_gpu else [("lenet", {"size": 32, "precision": "float32"})]:
        with bench.check(f"{name} in {case['precision']} ends on the same bits with graphs, and sooner") as check:
            spec = {
                "model": {"name": name, "weights": "none", "size": case["size"]},
                "precision": case["precision"],
                "batch_size": bench.sizes.batch_size - 1,
                "deterministic": True,
                "augment": _EVERY_CHANGE,
                "ema": 0.9,
            }
            runs = [bench.finished(bench.submit_classifier(**spec, env={GRAPHS_VARIABLE: on})) for on in "10"]
            check.expect(not any("CUDA graph" in text for text in notices(runs[0])), f"Stoker said {notices(runs[0])}")
            _expect_same_weights(check, runs)
            # The second half of each run, when every shape has its graph.
            ends = (list(bench.lab.step_times(run["id"]).values())[bench.sizes.steps // 2 :] for run in runs)
            replayed, launched = (each[-1] - each[0] for each in ends)
            bench.judge(check, launched / replayed, 1.2)


def _expect_same_weights(check: Check, runs: list[Any]) -> None:
    lasts = (max(run["checkpoints"], key=lambda each: each["step"]) for run in runs)
    ours, theirs = (load_file(Path(last["path"], "model.safetensors")) for last in lasts)
    same = sum(np.array_equal(ours[name], theirs[name]) for name in theirs)
    check.expect(0 < same == len(theirs), f"{same} of {len(theirs)} tensors are equal")


def memory(bench: Bench) -> None:
    spec = {"trial": "trials.py:Cramped", "epochs": 1, "batch_size": _CRAMPED_BATCH}
    cramped = bench.submit(**spec, params={"samples_that_fit": 128})
    hopeless = bench.submit(**spec, params={"samples_that_fit": 0.5}, max_restarts=3)
    with bench.check("A batch that does not fit is cut into micro-batches") as check:
        run = bench.finished(cramped)
        size = run["summary"]["train/micro_batch"]
        check.expect(size < _CRAMPED_BATCH, f"a batch of {_CRAMPED_BATCH} went through {size:.0f} samples at a time")
        check.expect(any("memory" in text for text in notices(run)), f"Stoker said {notices(run)[-1:]}")
    with bench.check("Where one sample does not fit, the run fails once and names the key to change") as check:
        run = bench.until(hopeless, lambda run: run["state"] in ("failed", "finished"))
        holds = run["state"] == "failed" and run["attempts"] == 1 and "precision" in run["reason"]
        check.expect(holds, f"{run['state']} in attempt {run['attempts']}: {run['reason']!s:.200}")


def compilation(bench: Bench) -> None:
    with bench.check("A compiled network learns, also from an epoch's short last batch") as check:
        # It leaves a short batch, and is small enough that the compiler makes a CUDA graph.
        run = bench.expect_learned(check, bench.submit_classifier(compile=True, batch_size=bench.sizes.batch_size - 1))
        check.expect(any(text.startswith("Compiled") for text in notices(run)), f"Stoker said {notices(run)}")


def sync(bench: Bench) -> None:
    spec = {"model": "networks.py:Watchful", "steps": 60, "augment": _EVERY_CHANGE, "ema": 0.9, "clip_grad_norm": 1}
    places = {"on the GPU": 0, "in loader workers": 2}
    runs = {place: bench.submit_classifier(**spec, loader_workers=count) for place, count in places.items()}
    for place, run in runs.items():
        with bench.check(f"50 steps with every augmentation make none, with the data {place}") as check:
            # A wait fails the run.
            bench.finished(run)
            if bench.on_gpu:
                check.expect("on purpose" in bench.client.logs(run), "a wait made on purpose is caught")
            else:
                check.conclude("skipped", "it ran, but a CPU has no waits to catch")
