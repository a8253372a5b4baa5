"""Your own loop, with nothing but the standard library: `stoker run -- python train.py`, or `python train.py`."""

import json
import random
import time

import stoker

STEPS = 2000

with stoker.init(params={"lr": 0.01, "seconds_a_step": 0.01}, total_steps=STEPS) as run:
    state = json.loads((run.restored / "state.json").read_text()) if run.restored else {"step": 0, "slope": 0.0}
    for step in range(state["step"] + 1, STEPS + 1):
        # Drawn from the position, so that a resumed run sees the same samples.
        x = random.Random(f"{run.seed} {step}").gauss(0, 1)
        error = state["slope"] * x - 3 * x
        state = {"step": step, "slope": state["slope"] - run.params["lr"] * error * x}
        time.sleep(run.params["seconds_a_step"])

        run.log({"train/loss": error**2}, step=step)
        stop = run.should_stop()
        if stop or step % 500 == 0:
            with run.checkpoint(step) as folder:
                (folder / "state.json").write_text(json.dumps(state))
        if stop:
            break
    else:
        (run.output / "slope.txt").write_text(f"{state['slope']}\n")
