"""How long training stands still for a checkpoint of ResNet-50 with Adam, against torch.save with fsync.

    python -m benchmarks.checkpoint_pause

The two take turns within one run on the server. Stoker's pause is from the end of one step to the start of the next.
"""

import argparse
import shutil
import sys

from benchmarks import user_code
from benchmarks.turns import judge, ratio, report
from benchmarks.user_lab import user_lab


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    steps = 2 * parser.parse_args().rounds + 1
    with user_lab() as lab:
        shutil.copy(user_code.__file__, lab.work)
        run = lab.train(
            trial="user_code.py:Saving", steps=steps, batch_size=4, optimizer="adam", checkpoint_every="2 steps"
        )
        metrics = lab.client.metrics(run["id"])
    print("A checkpoint of ResNet-50 with Adam")
    names = {"Stoker": "pause/stoker", "torch.save with fsync": "pause/torch"}
    ours, theirs = report({name: metrics[key]["value"] for name, key in names.items()}, "s").values()
    return int(not judge("Share of torch.save", ratio(ours, theirs), most=0.25))


if __name__ == "__main__":
    sys.exit(main())
