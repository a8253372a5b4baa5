"""How soon the web UI shows a new point, and each view with 10,000 runs. Each should take under a second.

Run `make web browser`, then `python -m benchmarks.web`, on a machine with nothing else to do.
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.features.screens import GO_TO, SHOWN, chart
from tests.lab import Lab, isolate_environment
from tests.web.browser import chromium, new_context
from tests.web.filling import add_runs

TIMES = 3
LISTED, LONG, OVERLAID, EACH = 10_000, 1_000_000, 50, 100_000
LOGGED = 12
LOG_MB = 100

LOGGER = f"""
import pathlib, time, stoker

with stoker.init() as run:
    run.log({{"clock": time.time()}}, step=1)
    while not pathlib.Path(run.params["go"]).exists():
        time.sleep(0.05)
    for step in range(2, {LOGGED + 2}):
        # Out of step with every timer on the way.
        time.sleep(1.037)
        run.log({{"clock": time.time()}}, step=step)
    time.sleep(2)
"""


def fill(home):
    random = np.random.default_rng(0)

    def noisy(length):
        losses = (0.2 + np.exp(-np.linspace(0, random.uniform(2, 8), length))) * random.lognormal(0, 0.2, length)
        return {"curves": {"train/loss": losses.astype(np.float32)}}

    def listed():
        spec = {"trial": "a.py:B", "epochs": 10, "optimizer": {"name": "adamw", "lr": 10 ** random.uniform(-5, -1)}}
        return {"spec": spec, "summary": {name: random.random() for name in ("train/loss", "val/loss", "val/accuracy")}}

    # Runs of their own for each measurement, so that the server has nothing in its cache.
    runs = [{"id": f"long{turn}", **noisy(LONG)} for turn in range(TIMES)]
    runs += [{"id": f"over{turn}x{place}", **noisy(EACH)} for turn in range(TIMES) for place in range(OVERLAID)]
    add_runs(home, runs + [{"id": f"run{place}", **listed()} for place in range(LISTED - len(runs))])
    attempt = home.run("run0").attempt(1)
    attempt.path.mkdir(parents=True)
    line = b"\x1b[32mstep\x1b[0m 123456 | loss 0.12345 | lr 1e-3 | 1234 samples/s\n"
    attempt.log.write_bytes(b"needle\n" + line * (LOG_MB * 2**20 // len(line)))


def views(turn):
    row = 'table[aria-label="Runs"] tbody tr'
    overlaid = "&".join(f"run=over{turn}x{place}" for place in range(OVERLAID))
    return {
        f"the list of {LISTED:,} runs": ("/runs", row),
        "the same, filtered and sorted by a metric": ("/runs?filter=optimizer.lr<0.01&sort=-val/accuracy", row),
        "the same, as a table of their settings": ("/runs?table=1", 'table[aria-label="Groups"] tbody tr'),
        "home": ("/", row),
        "machines, with use by user": ("/machines", "main:has(.device):not(:has([aria-label=Loading]))"),
        "people": ("/people", '[aria-label="Accounts"] li'),
        "an account": ("/account", 'main:has([aria-label="Secrets"]):has([aria-label="Webhook"])'),
        f"the end of a log of {LOG_MB} MB": ("/runs/run0/log", "pre.log"),
        "a match on that log's first line": ("/runs/run0/log?find=needle", "pre.log a"),
        f"a curve of {LONG:,} points": (f"/runs/long{turn}", chart(LONG)),
        f"the mean and band of {OVERLAID} runs of {EACH:,}": (
            f"/compare?{overlaid}&draw=groups",
            '[aria-label*="of 1 group"] canvas',
        ),
        f"{OVERLAID} runs of {EACH:,} points, overlaid": (f"/compare?{overlaid}", chart(OVERLAID * EACH, OVERLAID)),
    }


def time_views(context):
    """From following a link in the open page."""
    seconds = {}
    page = context.new_page()
    for turn in range(TIMES):
        for name, (path, selector) in views(turn).items():
            page.goto("/sweeps")
            page.get_by_text("No sweeps yet").wait_for()
            began = page.evaluate(GO_TO, path)
            seconds.setdefault(name, []).append(page.evaluate(SHOWN, [selector]) - began)
    for _ in range(TIMES):
        page.goto("about:blank")
        began = time.time()
        page.goto("/runs", wait_until="commit")
        seconds.setdefault("the list, by loading its address", []).append(page.evaluate(SHOWN, ["tbody tr"]) - began)
    page.close()
    return seconds


def time_logging(context, lab):
    go = lab.work / "go"
    run = lab.script(LOGGER, params={"go": str(go)})
    page = context.new_page()
    page.goto(f"/runs/{run}")
    page.locator("canvas").wait_for()
    go.touch()
    # A chart that is late may pass over a count, so any later one will do.
    counts = range(2, LOGGED + 2)
    shown = [page.evaluate(SHOWN, [", ".join(map(chart, counts[place:]))]) for place in range(LOGGED)]
    logged = lab.client.metrics(run)["clock"]["value"][1:]
    return {"a logged point": [seen - made for seen, made in zip(shown, logged, strict=True)]}


def main():
    with tempfile.TemporaryDirectory() as folder:
        isolate_environment(folder)
        with closing(Lab(Path(folder))) as lab, chromium() as browser:
            fill(lab.home.create())
            context = new_context(browser, lab.start())
            lab.account("someone")
            print(f"{'seconds until on screen':45} median  worst")
            for name, seconds in (time_views(context) | time_logging(context, lab)).items():
                print(f"{name:45} {statistics.median(seconds):6.2f} {max(seconds):6.2f}")


if __name__ == "__main__":
    main()
