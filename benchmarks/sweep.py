"""TPE with ASHA beside a full grid, each with 24 runs of LeNet on a part of Fashion-MNIST.

python -m benchmarks.sweep FASHION_FOLDER [--seeds 1 2 3]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from tests.lab import Lab, isolate_environment

# LeNet begins to diverge at this rate, and a run that fails costs either search almost nothing.
RATE = {"min": 1e-3, "max": 0.1, "log": True}
DECAY = {"min": 1e-5, "max": 1e-2, "log": True}
SEARCHES = {
    "grid": {
        "method": "grid",
        "space": {"optimizer.lr": RATE | {"count": 6}, "optimizer.weight_decay": DECAY | {"count": 4}},
    },
    "tpe with asha": {
        "method": "tpe",
        "runs": 24,
        "early_stop": "asha",
        "space": {"optimizer.lr": RATE, "optimizer.weight_decay": DECAY},
    },
}
RUN = {
    "model": "lenet",
    "epochs": 8,
    # The same for both searches, since more validations give more chances at a high score.
    "validate_every": "0.5 epochs",
    "batch_size": 64,
    "optimizer": "sgd",
    "schedule": "cosine",
    "augment": "none",
    "resources": {"gpus": 0, "cpus": 1},
}


def search(lab: Lab, images: Path, seed: int, how: dict[str, Any]) -> tuple[float, int]:
    """The best validation accuracy, and the steps that all runs took together."""
    data = {"path": str(images / "train"), "max_per_class": 700, "val": 0.3, "test": 0}
    sweep = lab.client.wait(lab.submit(data=data, seed=seed, best="val/accuracy", search=how, **RUN))
    return sweep["best_score"], sum(member["step"] for member in sweep["members"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        isolate_environment(folder)
        lab = Lab(Path(folder))
        try:
            lab.start()
            for seed in options.seeds:
                (grid, grid_steps), (tpe, tpe_steps) = (
                    search(lab, options.images.resolve(), seed, how) for how in SEARCHES.values()
                )
                print(
                    f"seed {seed}: grid {grid:.4f} in {grid_steps:,} steps; "
                    f"tpe with asha {tpe:.4f} in {tpe_steps:,} steps: "
                    f"{100 * (tpe - grid):+.2f} points for {tpe_steps / grid_steps:.0%} of the steps",
                    flush=True,
                )
        finally:
            lab.close()


if __name__ == "__main__":
    main()
