"""`python -m stoker.worker`: one attempt of a `data` or `trial` run, or of a job."""

import gc
import os
import sys
import threading
import traceback
from importlib.util import find_spec
from pathlib import Path

from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full
from stoker.runtime.folders import ATTEMPT_VARIABLE, AttemptFolder, Flag, RunFolder
from stoker.runtime.run import Run
from stoker.runtime.start import init
from stoker.runtime.wandb_account import keep_logins_apart
from stoker.worker.allocator import keep_freed_memory

STARTUP_GC_THRESHOLD = 200_000


def main() -> int:
    try:
        repair_checkpoints(AttemptFolder(Path(os.environ[ATTEMPT_VARIABLE])).run)
        with init() as run:
            _work(run)
    except StokerError as error:
        print(f"stoker: {error}", file=sys.stderr)
        return 1
    except Exception as error:
        if not is_disk_full(error):
            traceback.print_exc()
        return 1
    return 0


def repair_checkpoints(folder: RunFolder) -> None:
    """Before the attempt looks for a whole one. They all share their frozen weights."""
    for checkpoint in Checkpoints(folder.checkpoints).listed()[-1:]:
        if checkpoint.damaged_frozen_file():
            from stoker.models.families import repair

            repair(checkpoint)


def _work(run: Run) -> None:
    # Nothing is lost by leaving before the first step, and imports or a download may outlast the grace period.
    def leave() -> None:
        run.should_stop()
        run.attempt.flag(Flag.LEFT_EARLY).touch()
        os._exit(0)

    run.on_stop = leave
    if run.should_stop():
        leave()
    if "job" in run.record.spec:
        from stoker.worker.jobs import do_job

        do_job(run)
    else:
        if find_spec("wandb"):
            keep_logins_apart()
        # Loading torch makes many objects and no garbage, and collecting among them takes a fifth of start-up.
        usual = gc.get_threshold()
        gc.set_threshold(STARTUP_GC_THRESHOLD)
        gc.disable()
        if not os.environ.get("CUDA_VISIBLE_DEVICES"):
            keep_freed_memory()
        from stoker.training.failures import explained
        from stoker.worker.train import prepare_loop

        gc.freeze()
        gc.enable()
        try:
            with explained(run):
                loop = prepare_loop(run)
                gc.set_threshold(*usual)
                run.on_stop = None
                loop.train()
        except RuntimeError:
            # The rank that this one has lost did not fail: it saw a stop first.
            if run.attempt.has(Flag.LEFT_EARLY):
                leave()
            raise


if __name__ == "__main__":
    status = main()
    is_linked = any(thread.name.startswith("stoker-link") for thread in threading.enumerate())
    if is_linked or (status and "RANK" in os.environ):
        # An orderly exit would wait for, or abort in, an exchange with another rank that will never end.
        os._exit(status)
    sys.exit(status)
