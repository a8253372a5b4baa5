"""How far a resume lands from an undisturbed run where it cannot be exact. Name this file to pytest, with -s."""

import multiprocessing

from tests.integrations.frameworks import (
    pausing,
    test_estimator,
    test_ignite,
    test_lightning,
)
from tests.lab import REPOSITORY


def report(name, weights, others):
    difference = pausing.largest_difference(weights, others)
    print(f"\n{name}: {difference:.2g}")
    assert difference, "it is exact now, so correct docs/frameworks.md"


def measure(name, train):
    def attempt():
        try:
            return train()
        finally:
            # Persistent workers end with their process, and these attempts share one.
            for worker in multiprocessing.active_children():
                worker.terminate()
                worker.join()

    weights, run = pausing.paused_at_every_step(attempt)
    assert "persistent" in pausing.why_inexact(run)
    report(name, pausing.undisturbed(attempt)[0], weights)


def test_persistent_workers():
    measure("Ignite, persistent workers", lambda: test_ignite.train(workers=1, persistent=True))
    measure("Lightning, persistent workers", lambda: test_lightning.train(workers=1, persistent=True))


def test_estimator_with_dropout(lab):
    source = (REPOSITORY / "examples/estimator/train.py").read_text()
    hidden = "tf.layers.dense(features, 32, tf.nn.relu)"
    lab.write("train.py", source.replace(hidden, f"tf.nn.dropout({hidden}, rate=0.1)"))
    command = ["python", "held.py", "train.py"]
    runs = (pausing.pause_under_queue(lab, command, steps, python=test_estimator.PYTHON) for steps in ([], [27]))
    report("Estimator, dropout", *map(pausing.final_weights, runs))
