"""The demo: scikit-learn's handwritten digits, which need no network."""

import subprocess
import sys

from stoker.control.control import Control
from stoker.server.submitting import submit
from stoker.store.tables import RunRow

_WRITE = "import sys, pathlib, stoker.datasets.demo as demo; demo.write_digits(pathlib.Path(sys.argv[1]))"


def submit_demo(control: Control) -> RunRow:
    folder = control.home.path / "demo" / "digits"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        # In a child, so that the server does not carry scikit-learn for the rest of its life.
        subprocess.run([sys.executable, "-P", "-c", _WRITE, str(folder)], check=True)
    return submit(control, {"spec": {"name": "demo", "data": str(folder)}})
