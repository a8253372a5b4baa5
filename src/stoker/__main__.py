"""The command `stoker`."""

import signal
import sys


def main() -> None:
    # Loading the commands is half of a short one, and Ctrl-C during it would print a traceback.
    try:
        from stoker.cli.main import main as run
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    run()


if __name__ == "__main__":
    main()
