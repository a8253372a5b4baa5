"""What the integrations share, without any framework."""

import ast
import subprocess
import sys
import venv

import pytest

import stoker
from stoker.integrations.link import Link
from stoker.runtime.start import current
from tests.lab import REPOSITORY


@pytest.fixture(autouse=True)
def close_run():
    yield
    if run := current():
        run.close()


def test_a_callback_joins_the_scripts_run_and_a_cell_that_is_run_again_starts_another():
    with stoker.init() as run:
        Link.open().begin_only_training()
        assert Link.open().run is run
    first = Link.open()
    assert first.run is not run and Link.open() is first
    first.begin_only_training()
    assert Link.open().run is not first.run and first.run.closed


@pytest.mark.parametrize("steps", [0, -1, 0.5, "5 minutes"])
def test_a_bad_interval_is_refused_before_a_run_is_made(steps):
    with pytest.raises(stoker.StokerError, match="whole number of steps"):
        Link.open(steps)
    assert current() is None


def test_it_saves_at_each_new_best_and_gives_phases_figures_with_no_packages(shared_lab, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    source = """
        import time
        from stoker.integrations.link import Link
        link = Link.open()
        with link.run.phase("fold", 2):
            for link.run.step, loss in enumerate([3, 1, 2, float("nan"), 0.5, 4], 1):
                link.log({"val/loss": loss, "note": "text"})
                if link.is_save_due():
                    with link.checkpoint({}):
                        print("saved", link.run.step)
            while b"reading" not in link.run.attempt.hardware_journal.read_bytes():
                time.sleep(0.02)
    """
    lab = shared_lab
    lab.ends(run := lab.script(source, best="val/loss", python=str(tmp_path / "bare/bin/python")))
    notice, *saves = lab.client.logs(run).splitlines()
    assert "'note'" in notice and saves == ["saved 1", "saved 2", "saved 5"]
    assert ["fold", "2", "1-6"] in [line.split()[:3] for line in lab.cli("hardware", run).stdout.splitlines()]


def test_on_its_own_it_says_what_hardware_figures_need():
    source = "from stoker.integrations.link import Link; Link.open().log({'loss': 1})"
    done = subprocess.run([sys.executable, "-S", "-c", source], cwd=REPOSITORY / "src", capture_output=True, text=True)
    assert done.returncode == 0 and "pip install nvidia-ml-py psutil" in done.stderr


def test_the_integrations_keep_to_python_3_9_and_import_only_runtime_and_hardware():
    paths = (REPOSITORY / "src/stoker/integrations").glob("*.py")
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))))
    modules = (node.module.split(".") for node in nodes if isinstance(node, ast.ImportFrom))
    assert {parts[1] for parts in modules if parts[0] == "stoker"} == {"integrations", "runtime", "hardware"}
