"""`python held.py SCRIPT STEP...` runs a script, and in its n-th attempt waits at the n-th STEP to be paused."""

import runpy
import sys
import time

from stoker.runtime.run import Run

script, *steps = sys.argv[1:]
should_stop = Run.should_stop


def should_stop_after_waiting(run):
    if run.attempt.number <= len(steps) and run.step >= int(steps[run.attempt.number - 1]):
        print(f"held in attempt {run.attempt.number}", flush=True)
        while not should_stop(run):
            time.sleep(0.02)
    return should_stop(run)


Run.should_stop = should_stop_after_waiting
sys.argv = [script]
runpy.run_path(script, run_name="__main__")
