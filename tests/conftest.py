import compileall
import gc
import shutil
import signal
import tempfile

import pytest
from hypothesis import settings

from tests.lab import REPOSITORY, Lab, isolate_environment

# The first need DeepSpeed and Ray, which `make test-cluster` installs. The second change PyTorch for their process.
# The third fetch models from the hub.
collect_ignore = ["cluster", "accelerator", "downloads"]

settings.register_profile("stoker", derandomize=True, deadline=None, database=None)
settings.load_profile("stoker")


def pytest_configure(config):
    home = tempfile.mkdtemp(prefix="stoker-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home))
    isolate_environment(home)
    # A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # An editable install has no bytecode. With PYTHONDONTWRITEBYTECODE, each server and command would compile anew.
    compileall.compile_dir(REPOSITORY / "src", quiet=2)
    # As in a server and a worker: torch and the rest are millions of objects, which each full collection would walk.
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture
def new_lab(tmp_path):
    """Makes labs whose server has not been started. `env` is added to the server's and the commands'."""
    labs = []

    def make(env=None, folder=None):
        labs.append(Lab(folder or tmp_path / f"lab{len(labs)}", env))
        return labs[-1]

    yield make
    for lab in labs:
        lab.close()


@pytest.fixture
def lab(new_lab):
    """A running server of this test's own."""
    return new_lab().start()


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab")).start()
    yield lab
    lab.close()
    assert "Traceback" not in lab.server_log, lab.server_log


@pytest.fixture
def shared_lab(module_lab, tmp_path):
    """A running server that a module's tests share, with an empty work folder for each."""
    module_lab.work = module_lab.work.with_name(f"work-{tmp_path.name}")
    module_lab.work.mkdir()
    yield module_lab
    for run in module_lab.client.ls(states=["queued", "running"]):
        if not run["standalone"]:
            module_lab.client.cancel(run["id"])
