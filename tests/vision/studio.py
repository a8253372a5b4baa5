"""The built-in classifier in this process, on images that the tests draw."""

import shutil
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image

from stoker.datasets.exported_history import adopt_history
from stoker.datasets.families import open_dataset, survey
from stoker.datasets.importer import import_dataset
from stoker.models.vision.trained import Trained
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.first_weights import hand_on
from stoker.runtime.folders import Home, RunRecord, new_id
from stoker.runtime.start import open_run
from stoker.spec.run import Spec
from stoker.training.weights import read_weights
from stoker.worker.train import prepare_loop

SHAPES = {"bars": 20, "box": 20, "stripes": 20}


def draw(shape, rng, size=16, channels=3):
    rows, columns = np.indices((size, size)) * 16 // size
    phase = rng.integers(4)
    mask = {
        "bars": (columns + phase) % 4 < 2,
        "stripes": (rows + phase) % 4 < 2,
        "box": (abs(rows - 6 - phase) < 4) & (abs(columns - 8) < 4),
        "checks": (rows // 2 + columns // 2 + phase) % 2 == 0,
    }[shape]
    pixels = mask[..., None] * rng.integers(90, 170, channels) + rng.integers(0, 80, (size, size, channels))
    return pixels.astype(np.uint8).squeeze()


def write_shapes(folder, counts=SHAPES, *, seed=0, **options):
    rng = np.random.default_rng(seed)
    for shape, count in counts.items():
        (folder / shape).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(draw(shape, rng, **options)).save(folder / shape / f"{number:03d}.png")
    return folder


class Studio:
    def __init__(self, home):
        self.home = Home(home).create()

    def dataset(self, data):
        spec = Spec.parse({"data": data if isinstance(data, dict) else str(data)}).data
        folder = self.home.datasets / survey(spec).id
        if not folder.exists():
            import_dataset(spec, folder, previous=None, progress=lambda *_: None)
        return open_dataset(folder)

    def submit(self, data, code=None, **settings):
        """Lays out a run's folder as the server does."""
        spec = Spec.parse({"data": data if isinstance(data, dict) else str(data), "seed": 1, **settings})
        folder = self.home.run(new_id())
        for part in (folder.output, folder.code, folder.inputs):
            part.mkdir(parents=True)
        folder.write_record(RunRecord("test", spec.dump(), 0, self.dataset(data).folder.name))
        for name, text in (code or {}).items():
            (folder.code / name).write_text(textwrap.dedent(text))
        for number, file in enumerate(spec.model.weight_files if spec.model else ()):
            shutil.copyfile(file, folder.inputs / f"{number}-{file.rpartition('/')[2]}")
        if spec.model:
            adopt_history(folder, map(Path, filter(None, [spec.model.folder, *spec.model.weight_files])))
        if spec.model and spec.model.warm_start:
            hand_on(self.checkpoint(spec.model.warm_start), folder.warm_start)
        return folder.id

    def prepare(self, data, **settings):
        with open_run("", {}, self.submit(data, **settings)) as run:
            return prepare_loop(run).trial

    def attempt(self, run_id, pause_at=None):
        with open_run("", {}, run_id) as run:
            loop = prepare_loop(run)
            if pause_at:
                run.should_stop = lambda: loop.step >= pause_at
            assert loop.train() == (pause_at is None)
        return loop

    def train(self, data, **settings):
        return self.attempt(self.submit(data, **settings))

    def checkpoint(self, run_id, which="best"):
        return Checkpoints(self.home.run(run_id).checkpoints).select(which).path

    def weights(self, run_id, which="last"):
        return read_weights(self.checkpoint(run_id, which))

    def trained(self, run_id, which="best"):
        return Trained.open(self.home.run(run_id).checkpoints, which)
