"""The demo: scikit-learn's handwritten digits, which need no network."""

import subprocess
import sys
from dataclasses import replace

from stoker.control.control import Control
from stoker.server.people import Person
from stoker.server.submitting import submit
from stoker.store.tables import RunRow

_WRITE = "import sys, pathlib, stoker.datasets.demo as demo; demo.write_digits(pathlib.Path(sys.argv[1]))"


def submit_demo(control: Control, person: Person) -> RunRow:
    folder = control.home.path / "demo" / "digits"
    if not folder.exists():
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        # In a child, so that the server does not carry scikit-learn for the rest of its life.
        subprocess.run([sys.executable, "-P", "-c", _WRITE, str(folder)], check=True)
    # The spec is the server's own, and its images lie where only an admin may read.
    return submit(control, replace(person, role="admin"), {"spec": {"name": "demo", "data": str(folder)}})
