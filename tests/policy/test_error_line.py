"""Against what real programs print."""

import subprocess
import sys

import pytest

from stoker.launch.logs import plain
from stoker.policy.retry import Ending, conclude
from stoker.runtime.exits import Exit

FRAMES = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    main()\n'
TORCHRUN = (
    "W0102 13:00:00.000 1 torch/distributed/elastic/multiprocessing/api.py:900] Sending process 2 signal SIGTERM\n"
    f"{FRAMES}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n{'=' * 60}\ntrain.py FAILED\n"
    + "  error_file: <N/A>\n"
    * 60
)


def reason(output, status=1):
    return conclude(Ending(Exit("exited", 0, status), is_command=True, output=plain(output).split("\n"))).reason


def of_rank(rank, text):
    return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    ("source", "start"),
    [
        (
            "try: {}['a']\nexcept KeyError as e: raise ValueError('no a') from e",
            "ValueError: no a (It exited with status 1.)",
        ),
        ("e = OSError('first\\nNext: second'); e.add_note('Note: third'); raise e", "OSError: first ("),
        ("raise RuntimeError('in loading:\\n\\tMissing key')", "RuntimeError: in loading: Missing key ("),
        ("assert 0", "AssertionError at <string>:1 ("),
        ("def f(:", "SyntaxError: "),
        ("import json; json.loads('')", "json.decoder.JSONDecodeError: Expecting value"),
        ("def f(): raise KeyError(1)\ntry: f()\nexcept KeyError as e: raise ExceptionGroup('g', [e])", "KeyError: 1 ("),
        ("import atexit; atexit.register(lambda: [][0]); 1 / 0", "ZeroDivisionError: division by zero ("),
        ("import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'], check=True)", "ZeroDivisionError"),
        ("import subprocess; subprocess.run('false', check=True)", "subprocess.CalledProcessError: Command 'false'"),
        ("import rich.traceback as t; t.install(); raise ValueError('drawn')", "ValueError: drawn ("),
        ("import sys; sys.exit('give a folder')", "It exited with status 1. It printed: give a folder"),
        (
            "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()\nprint('a\\nb\\nc'); exit(3)",
            "It exited with status 3.",
        ),
    ],
)
def test_a_python_programs_exception_leads_its_reason(source, start):
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    done = subprocess.run([sys.executable, "-c", source], env={"FORCE_COLOR": "1", "PYTHONUTF8": "1"}, **merged)
    assert reason(done.stdout, done.returncode).startswith(start)


@pytest.mark.parametrize(
    ("output", "status", "said"),
    [
        (f"{FRAMES}KeyError: 'x'\n{TORCHRUN}", 1, "KeyError: 'x' ("),
        (of_rank(1, f"{FRAMES}KeyError: 'x'") + of_rank(0, f"{FRAMES}RuntimeError: reset") + TORCHRUN, 1, "KeyError"),
        (f"{FRAMES}\x1b[1;35mValueError\x1b[0m: \x1b[35mred\x1b[0m\nwandb: Synced 5 files\n", 1, "ValueError: red ("),
        (
            f'{FRAMES}  File "/a/net.py", line 7, in f\n    assert x\nAssertionError\n',
            1,
            "AssertionError at net.py:7 (",
        ),
        (f"{FRAMES}TimeoutError: once\n" + "step\n" * 100, 1, "It printed: step"),
        ("Error in library(x): no package\nExecution halted\n", 1, "It printed: Error in library(x): no package"),
        ("run.sh: line 2: nvcc: command not found\nbye\n", 127, "127. It printed: run.sh: line 2: nvcc: command not"),
    ],
)
def test_the_cause_is_found_among_what_wrappers_and_other_programs_print(output, status, said):
    assert said in reason(output, status)


def test_stokers_own_lines_are_not_the_programs():
    assert reason("stoker: attempt 2\n") == "It exited with status 1."
