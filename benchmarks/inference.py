"""`stoker predict`, `evaluate` and `export`, each as a whole command beside a whole script of plain timm.

    python -m benchmarks.inference --flowers DIR [--rounds 2]

It trains the default model on the photos once. The server is restarted before each first prediction.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.turns import judge, ratio, report, take_turns
from benchmarks.user_lab import UserLab, user_lab

_BUNDLE = "model.safetensors"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(lab: UserLab, *words: str) -> float:
    return seconds(lambda: lab.command(*words))


def script(lab: UserLab, *words: str) -> float:
    line = [sys.executable, str(Path(__file__).with_name("plain_timm.py")), _BUNDLE, *words]
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
    return seconds(lambda: subprocess.run(line, cwd=lab.work, env=variables, check=True, capture_output=True))


def share(what: str, ours: Callable[[], float], plain: Callable[[], float], rounds: int) -> bool:
    print(what, flush=True)
    results = take_turns({"Stoker": ours, "Plain timm": plain}, rounds, "s")
    return judge("Of the script's time", ratio(*results.values()), most=0.5)


def first_prediction(lab: UserLab, run: str, photo: str) -> float:
    lab.restart()
    return command(lab, "predict", run, photo)


def existing_results(lab: UserLab, run: str) -> bool:
    print("Evaluating", flush=True)
    asked = {"The test split": [], "The val split": ["--split", "val"], "The val split again": ["--split", "val"]}
    results = report({name: [command(lab, "evaluate", run, *words)] for name, words in asked.items()}, "s")
    (kept,), (computed,), (again,) = results.values()
    return judge("The slower existing result, of the computed one's time", max(kept, again) / computed, most=0.25)


def agreement(lab: UserLab, run: str, folder: Path) -> bool:
    """Of the answers that the last predictions of the folder left."""
    answers, plain = (json.loads((lab.work / name).read_text()) for name in ("ours.json", "plain.json"))
    alone = lab.command("predict", run, *(each["path"] for each in answers[:: -(-len(answers) // 16)]))
    by_path, names = {each["path"]: each["probabilities"] for each in answers}, list(answers[0]["probabilities"])
    gap = max(abs(each["probabilities"][name] - by_path[each["path"]][name]) for each in alone for name in names)
    same = sum(names[plain[each["path"]]] == each["label"] for each in answers if each["path"] in plain)
    print(f"Agreement\n  {same} of the script's {len(plain)} labels in {folder.name} are Stoker's too", flush=True)
    return judge("Millionths between a probability alone and in a batch", gap * 1e6, most=100)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--flowers", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    folder, rounds = options.flowers, options.rounds
    photos = sorted(map(str, folder.rglob("*.jpg")))
    with user_lab() as lab:
        run = lab.train(data=str(folder), resources={"gpus": 0})["id"]
        lab.command("export", run, "--output", _BUNDLE)
        ours, plain = partial(command, lab), partial(script, lab)
        rows = {
            "The first prediction of one photo": (
                partial(first_prediction, lab, run, photos[0]),
                partial(plain, "predict", "one.json", photos[0]),
            ),
            "Exporting as ONNX": (partial(ours, "export", run, "--force"), partial(plain, "export", "plain.onnx")),
            f"Predicting {len(photos):,} photos": (
                partial(ours, "predict", run, str(folder), "--output", "ours.json"),
                partial(plain, "predict", "plain.json", str(folder)),
            ),
        }
        met = [share(what, *contenders, rounds) for what, contenders in rows.items()]
        met += [existing_results(lab, run), agreement(lab, run, folder)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
