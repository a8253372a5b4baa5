"""Elastic averaging against DDP, with one of two workers slowed three times.

    python -m benchmarks.easgd FOLDER [--seconds 45]

FOLDER holds `train` and `test`, each with a folder for each class, as Fashion-MNIST does. Each strategy trains LeNet
through a temporary server for the same time, with 64 samples for each worker in a step and one core for each worker.
The rate falls to zero along a cosine of the time, so that neither is cut off in mid-schedule.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import stoker

SLOWDOWN = 3
BATCH = 64
RATE = 0.02


class Images:
    def __init__(self, path):
        arrays = np.load(path)
        self.images, self.labels = torch.from_numpy(arrays["images"]), torch.from_numpy(arrays["labels"])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.images[index][..., None, :, :] / 128 - 0.5, self.labels[index]

    __getitems__ = __getitem__


class Pace(stoker.Callback):
    """Slows the last rank, sets the rate, and ends the run on time."""

    def on_start(self, trial):
        self.factor, self.began = 1, None
        (optimizer,) = trial.strategy.optimizers
        optimizer.register_step_pre_hook(lambda *_: optimizer.param_groups[0].update(lr=RATE * self.factor))
        self.cpu = time.thread_time()

    def on_step(self, trial, step):
        if self.began is None:
            # One clock for both workers, from the first step of either.
            (start := trial.run.output / "start").open("a").close()
            self.began = start.stat().st_mtime
        progress = min(1, (time.time() - self.began) / trial.params["seconds"])
        self.factor = (1 + np.cos(np.pi * progress)) / 2
        if progress == 1:
            trial.stop("Time is up.")
        if trial.run.rank == trial.run.ranks - 1:
            time.sleep((SLOWDOWN - 1) * (time.thread_time() - self.cpu))
        self.cpu = time.thread_time()


class LeNet(stoker.Trial):
    def build_model(self):
        features = [nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Flatten()]
        return nn.Sequential(*features, nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))

    def build_data(self):
        folder = Path(self.params["arrays"])
        return Images(folder / "train.npz"), None, Images(folder / "test.npz")

    def build_callbacks(self):
        return [Pace()]

    def collate(self, samples):
        return samples

    def step(self, model, batch):
        scores = model(batch[0])
        accuracy = (scores.argmax(1) == batch[1]).float().mean()
        return {"loss": nn.functional.cross_entropy(scores, batch[1]), "accuracy": accuracy}


def pack(folder, target, most):
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    files = [(path, label) for label, each in enumerate(classes) for path in sorted(each.iterdir())[:most]]
    images = np.stack([np.asarray(Image.open(path)) for path, _ in files])
    np.savez(target, images=images, labels=np.array([label for _, label in files]))
    return len(files)


def train(work, strategy, batch_size, seconds, size):
    """Samples a second, and the test accuracy."""
    spec = {
        "trial": "easgd.py:LeNet",
        "python": sys.executable,
        "parallel": {"strategy": strategy, "workers": 2},
        "resources": {"gpus": 0},
        "env": {"OMP_NUM_THREADS": "1"},
        "params": {"arrays": str(work), "seconds": seconds},
        "optimizer": {"name": "sgd", "lr": RATE},
        "epochs": 1000,
        "batch_size": batch_size,
        "seed": 1,
    }
    (path := work / "code/spec.yaml").write_text(json.dumps(spec))
    client = stoker.Client()
    run = client.wait(client.train(path)["id"])
    assert run["state"] == "finished", client.logs(run["id"])
    epochs, batches = divmod(run["step"], -(-size // batch_size))
    return (epochs * size + batches * batch_size) / seconds, run["summary"]["test/accuracy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=45, help="of training, for each strategy")
    parser.add_argument("--most", type=int, help="images of each class")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        os.environ.pop("STOKER_URL", None)
        os.environ["STOKER_HOME"] = str(work / "home")
        (work / "code").mkdir()
        (work / "code/easgd.py").write_bytes(Path(__file__).read_bytes())
        size = pack(options.folder / "train", work / "train.npz", options.most)
        pack(options.folder / "test", work / "test.npz", options.most)
        try:
            ddp = train(work, "ddp", 2 * BATCH, options.seconds, size)
            easgd = train(work, "easgd", BATCH, options.seconds, size)
        finally:
            subprocess.run([sys.executable, "-m", "stoker", "shutdown"], capture_output=True)
    for strategy, (speed, accuracy) in (("ddp", ddp), ("easgd", easgd)):
        print(f"{strategy:6} {speed:7,.0f} samples/s   test accuracy {accuracy:.4f}")
    print(f"easgd: {easgd[0] / ddp[0]:.2f} times the samples, {100 * (easgd[1] - ddp[1]):+.2f} points of accuracy")


if __name__ == "__main__":
    main()
