"""What a short process loads is most of what it costs."""

import subprocess
import sys


def test_commands_backups_and_supervisors_start_without_the_libraries_of_others():
    source = "import sys, stoker.cli.main, stoker.upkeep.backup, stoker.launch.supervisor.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert {"rich", "urllib3", "pydantic", "sqlalchemy", "numpy"} & set(loaded) == set()
