"""The parts that check segmentation and detection. The backbone has random weights, so they need no network."""

from typing import Any

from benchmarks.dense import draw_scenes, step_rate
from benchmarks.dense_peers import Contender
from benchmarks.gpu.bench import Bench, notices
from stoker.runtime.checkpoints import WEIGHTS, Checkpoints


def segmentation(bench: Bench) -> None:
    _check(bench, "segmentation", "mean_iou")


def detection(bench: Bench) -> None:
    _check(bench, "detection", "ap50")


def _check(bench: Bench, task: str, score: str) -> None:
    count, side, steps, least = (200, 512, 500, 0.85) if bench.on_gpu else (30, 64, 60, 0.1)
    model = {"name": "resnet18" if bench.on_gpu else "test_resnet", "weights": "none"}
    spec: dict[str, Any] = {"data": draw_scenes(bench.folder / task, task, count, side), "model": model}
    home = bench.folder / "home"
    with bench.check("It learns, and holds 90% of the bare step as a CUDA graph") as check:
        run = bench.finished(bench.submit(**spec, steps=steps, validate_every=f"{steps} steps"))
        reached, device = run["summary"][f"test/{score}"], run["history"][-1]["device"]
        check.expect(
            reached >= least and device.startswith("CPU") != bench.on_gpu, f"{score} {reached:.3f} on {device}"
        )
        ours, bare = step_rate(bench.lab, run), Contender(home, run, bench.device).bare_rate(bench.sizes.round_seconds)
        check.figures += [f"Stoker {ours:.1f} steps/s, bare {bare:.1f}", *notices(run)]
        bench.judge(check, ours / bare, 0.9)
    with bench.check("With deterministic kernels, two runs end on the same weights") as check:
        share = {"resources": {"gpu_memory": "8GiB", "cpus": 2}} if bench.on_gpu else {}
        runs = [bench.submit(**spec, **share, steps=12, deterministic=True, loader_workers=count) for count in (0, 1)]
        ends = (Checkpoints(home / "runs" / bench.finished(each)["id"] / "checkpoints").select("last") for each in runs)
        one, other = ((each.path / WEIGHTS).read_bytes() for each in ends)
        check.expect(one == other, "bit for bit" if one == other else "they differ")
