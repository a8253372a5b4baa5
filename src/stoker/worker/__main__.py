"""`python -m stoker.worker`: one attempt of a `data` or `trial` run, or of a job."""

import os
import sys
import traceback

from stoker.runtime.errors import StokerError
from stoker.runtime.files import is_disk_full
from stoker.runtime.run import Run
from stoker.runtime.start import init


def main() -> int:
    try:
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


def _work(run: Run) -> None:
    # Nothing is lost by leaving before the first step, and imports or a download may outlast the grace period.
    def leave() -> None:
        run.should_stop()
        os._exit(0)

    run.on_stop = leave
    if run.should_stop():
        return
    if "job" in run.record.spec:
        from stoker.worker.jobs import do_job

        do_job(run)
    else:
        from stoker.worker.train import prepare_loop

        loop = prepare_loop(run)
        run.on_stop = None
        loop.train()


if __name__ == "__main__":
    sys.exit(main())
