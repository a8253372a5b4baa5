import pytest

from stoker.runtime.errors import StokerError


def test_a_run_past_its_limit_fails_once_and_says_so(shared_lab):
    grows = "import time; held = b'x' * (200 << 20); time.sleep(600)"
    run = shared_lab.ends(shared_lab.script(grows, resources={"memory": "100M"}, max_restarts=3), "failed")
    assert run["attempts"] == 1
    assert "memory limit" in run["reason"] and "resources.memory is 100 MiB" in run["reason"]
    with pytest.raises(StokerError, match=r"resources\.memory: asked for"):
        shared_lab.script(grows, resources={"memory": "999T"})


def test_pages_that_forks_share_and_mapped_files_are_not_counted_against_it(shared_lab):
    shares = """
        import mmap, os, tempfile, time
        held, file = b"x" * (60 << 20), tempfile.TemporaryFile(dir=".")
        file.truncate(100 << 20)
        mapped = mmap.mmap(file.fileno(), 0)
        sum(mapped[::4096])
        os.fork(), os.fork()
        time.sleep(1)
    """
    shared_lab.ends(shared_lab.script(shares, resources={"memory": "120M"}))


def test_a_failed_row_shows_the_exception(shared_lab):
    shared_lab.ends(shared_lab.script("import numpyy"), "failed")
    assert "ModuleNotFoundError: No module named 'numpyy'" in shared_lab.cli("ls").stdout
