"""Commands that need no server. What such a short process loads is most of what it costs."""

import subprocess
import sys
from pathlib import Path


def test_commands_backups_and_supervisors_start_without_the_libraries_of_others():
    source = "import sys, stoker.cli.main, stoker.upkeep.backup, stoker.launch.supervisor.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert {"rich", "urllib3", "pydantic", "sqlalchemy", "numpy"} & set(loaded) == set()


def test_output_to_a_full_disk_is_reported_in_one_line():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "stoker", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "Could not write the output (No space left on device). Free some space.\n"


def test_ctrl_c_while_the_commands_load_ends_quietly(tmp_path):
    (tmp_path / "click.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    done = subprocess.run([sys.executable, "-m", "stoker", "--help"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
