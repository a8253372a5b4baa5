"""Predicting, evaluating, reporting and exporting, for each task. The networks are tiny, so that all else shows."""

import json
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.features import inputs, plain_model
from benchmarks.features.bench import Bench
from benchmarks.features.clock import Cost
from benchmarks.features.screens import Screen, button

# The validation split is the usual input, and the training split is ten times that.
USUAL, SPLITS, IMAGE_SIZE = 50, {1: "val", 10: "train"}, (96, 96)
SAYS = "What the model says"
_LENET = {"model": {"name": "lenet", "size": plain_model.SIDE}}
_UNET = {"model": {"name": "test_resnet", "weights": "none", "size": plain_model.SIDE}, "scale": 2 / 3}


class Task(NamedTuple):
    input: str
    format: str
    spec: dict[str, Any]


TASKS = {
    "classification": Task("image", "class folders", _LENET),
    "multilabel": Task("image", "several labels each", _LENET),
    "regression": Task("image", "numbers", _LENET),
    "segmentation": Task("image", "masks", _UNET),
    "detection": Task("image", "COCO boxes", _UNET),
    "text": Task("text", "a table", {"model": "./base"}),
    "generation": Task("generation", "chats", {"model": "./base"}),
}


def use(name: str, bench: Bench) -> None:
    task, client, http, title = TASKS[name], bench.client, bench.http, name.capitalize()
    is_image = task.input == "image"
    run, samples = _train(bench, task)
    floors, results = _floors(bench, task, run, samples[: 10 * USUAL]), f"/runs/{run}/results"
    job = partial(bench.time, is_variant=name != "classification")

    one = samples[0]
    asking = {
        "terminal": f"predict {run} {one}" if is_image else f"predict {run} --text '{one}'",
        "python": lambda: client.predict(run, one) if is_image else client.predict(run, texts=[one]),
        "http": lambda: (
            http.send("POST", f"/models/prediction?model={run}", Path(one).read_bytes())
            if is_image
            else http.post("/models/text-prediction", model=run, text=one)
        ),
    }
    job(f"{title}: the first prediction", floors["open"], before=partial(_end_predictor, bench), **asking)
    asking["python"]()
    if is_image:
        trying = Screen(results, "section", (("[type=file]", Path(one)),), SAYS)
    else:
        trying = Screen(results, f'[aria-label="{SAYS}"]', (("textarea >> nth=0", one), button("Ask")))
    bench.time(f"{title}: another", floors["one"], rounds=3, web=trying, **asking)
    for scale in bench.scales:
        _in_bulk(bench, name, run, samples[: USUAL * scale], floors)

    evaluation = http.job("/models/evaluations", model=run)
    kept = client.evaluate(run)
    bench.time(
        f"{title}: its results",
        lambda: json.loads(json.dumps(kept)),
        rounds=3,
        terminal=f"evaluate {run}",
        python=lambda: client.evaluate(run),
        http=lambda: http.post("/models/evaluations", model=run),
        web=Screen(results, 'a[href$="report"]'),
    )
    bench.time(
        f"{title}: its report",
        terminal=f"report {run}",
        python=lambda: client.report(run),
        http=f"/models/evaluations/{evaluation}/report",
        web=Screen(results, None, (button("Download the report"),)),
    )
    kind, output, label = ("onnx", "model.onnx", "ONNX") if is_image else ("folder", "model", "Transformers folder")
    job(
        f"{title}: export",
        floors["open"] + floors["export"],
        terminal=f"export {run} --output {output} --force",
        python=lambda: client.export(run, output, force=True),
        http=lambda: http.get(f"/models/files/{http.job('/models/exports', model=run, format=kind)}"),
        web=Screen(results, None, (button("Download the model"), button(label))),
    )


def _in_bulk(bench: Bench, name: str, run: str, samples: list[str], floors: dict[str, Cost]) -> None:
    client, http, scale = bench.client, bench.http, len(samples) // USUAL
    job, split = partial(bench.time, is_variant=name != "classification"), SPLITS[scale]
    if TASKS[name].input == "image":
        (source := Path(f"new{scale}").absolute()).mkdir()
        for file in map(Path, samples):
            (source / file.name).hardlink_to(file)
    else:
        source = bench.lab.write(f"new{scale}.csv", "\n".join(["text", *samples]))

    def forget() -> None:
        for result in bench.lab.home.jobs.glob("*/result.json"):
            result.unlink()

    given = [{"path": str(source), "name": source.name}]
    job(
        f"{name.capitalize()}: predict {USUAL}",
        floors["open"] + (floors["read"] + floors["answer"]) * scale / 10,
        terminal=f"predict {run} {source}",
        python=lambda: client.predict(run, source),
        http=lambda: http.get(f"/models/files/{http.job('/models/predictions', model=run, inputs=given)}"),
    )
    job(
        f"{name.capitalize()}: evaluate {USUAL}",
        floors["open"] + floors["score"] * scale / 10,
        before=forget,
        terminal=f"evaluate {run} --split {split}",
        python=lambda: client.evaluate(run, split=split),
        http=lambda: http.job("/models/evaluations", model=run, split=split),
        web=Screen(f"/runs/{run}/results?split={split}", 'a[href$="report"]'),
    )


def _train(bench: Bench, task: Task) -> tuple[str, list[str]]:
    """A run of a few steps, and the images' paths or the texts."""
    work, total = bench.lab.work, 12 * USUAL
    if task.input == "image":
        files = inputs.photos(work / "photos", total, IMAGE_SIZE)
        samples, sets = list(map(str, files)), inputs.image_sets(files, IMAGE_SIZE)
    else:
        from tests.generation.tiny import save_model
        from tests.text.tiny import write_encoder

        (write_encoder if task.input == "text" else save_model)(work / "base")
        sets = inputs.text_sets(samples := inputs.sentences(total, length=6))
    data = {"path": str(sets[task.format](work / "data")), "val": USUAL / total, "test": USUAL / total}
    run = bench.client.train({"data": data, "steps": 4, "batch_size": plain_model.BATCH, **task.spec})["id"]
    return bench.lab.ends(run)["id"], samples


def _floors(bench: Bench, task: Task, run: str, samples: list[str]) -> dict[str, Cost]:
    import torch

    from stoker.models.families import family_of_model

    if task.input == "image":
        source = bench.lab.home.run(run).checkpoints
        torch.save(family_of_model(source, "best").open_model(source, "best", torch.device("cpu")).model, "base")
    Path("inputs.json").write_text(json.dumps(samples))
    line = [sys.executable, "-P", plain_model.__file__, task.input, "base", "inputs.json"]
    costs = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    return {stage: np.array(each) for stage, each in costs.items()}


def _end_predictor(bench: Bench) -> None:
    for child in psutil.Process(bench.lab.server.pid).children():
        with suppress(psutil.NoSuchProcess):
            if "stoker.worker.predictor" in child.cmdline():
                child.kill()
                child.wait()
