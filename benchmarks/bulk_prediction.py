"""How the time and memory of `stoker predict` grow with the number of images.

    python -m benchmarks.bulk_prediction [--images 5000] [--times 10]

It writes 28 x 28 grey PNGs, and predicts them into a CSV file with LeNet. The peaks are those that the kernel keeps.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.dataset_import import write_images
from benchmarks.turns import judge
from benchmarks.user_lab import UserLab, user_lab


def peak_megabytes(process: psutil.Process) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)


def predict(lab: UserLab, run: str, folder: Path) -> dict[str, float]:
    server, peaks, began = psutil.Process(lab.server_pid), Counter(), time.perf_counter()
    command = lab.start("predict", run, str(folder), "--output", f"{folder.name}.csv")
    while command.poll() is None:
        with suppress(psutil.Error, OSError):
            job = max(map(peak_megabytes, server.children(recursive=True)), default=0)
            own = peak_megabytes(psutil.Process(command.pid))
            peaks |= Counter({"job, MB": job, "server, MB": peak_megabytes(server), "command, MB": own})
        time.sleep(0.1)
    if command.returncode:
        raise RuntimeError(command.communicate()[1])
    return {"seconds": time.perf_counter() - began, **peaks}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--times", type=int, default=10)
    options = parser.parse_args()
    with user_lab() as lab:
        write_images(few := lab.work / "few", range(options.images))
        write_images(many := lab.work / "many", range(options.images * options.times))
        run = lab.train(data=str(few), model="lenet", steps=1)["id"]
        small, large = predict(lab, run, few), predict(lab, run, many)
    print(f"Predicting {options.images:,} images, and {options.times} times as many")
    limits = dict.fromkeys(small, 1.1) | {"seconds": 1.1 * options.times}
    met = [
        judge(f"{key} {small[key]:.1f} and {large[key]:.1f}", large[key] / small[key], most=limits[key])
        for key in small
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
