"""In a run, a signal interrupts what it does in a shell, and nothing else."""

import platform
import subprocess
import sys

import pytest

from tests.workspace.projects import make

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only there can a wait be ended afterwards")

# Through the C library, as an extension would, so that Python repeats nothing. The signals come from another
# processor, at any instant of a call.
FILE_CALLS = """
    import ctypes, os, signal, subprocess, sys
    libc, taken, failed = ctypes.CDLL(None), [], 0
    for each in (signal.SIGALRM, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(each, lambda number, _: taken.append(number))
    send = f"import os, time\\nfor each in [14, 15, 17] * 150: os.kill({os.getpid()}, each); time.sleep(0.001)"
    sender = subprocess.Popen([sys.executable, "-IS", "-c", send])
    while sender.poll() is None:
        results = libc.mkdir(b"x", 0o777), libc.close(libc.creat(b"x/a", 0o666)), libc.rename(b"x/a", b"x/b")
        failed += any(results) or os.listdir("x") != ["b"] or libc.unlink(b"x/b") or libc.rmdir(b"x")
    print(failed, sorted(set(taken)))
"""

WAITS = """
    import ctypes, fcntl, os, signal, socket, subprocess, threading
    libc = ctypes.CDLL(None)

    def ring(*_):
        raise TimeoutError

    def attempt(name, wait):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02, 0.5)
            wait()
        except TimeoutError:
            print(name, "ended")
        signal.setitimer(signal.ITIMER_REAL, 0)

    signal.signal(signal.SIGALRM, ring)
    reading, writing = os.pipe()
    child, lock, (near, far) = subprocess.Popen(["sleep", "60"]), threading.Lock(), socket.socketpair()
    lock.acquire(), os.mkfifo("fifo"), fcntl.flock(held := open("lock", "w"), fcntl.LOCK_EX)
    attempt("read", lambda: os.read(reading, 1))
    attempt("preadv", lambda: os.preadv(reading, [bytearray(1)], -1, os.RWF_HIPRI))
    attempt("splice", lambda: os.splice(reading, os.open("spliced", os.O_WRONLY | os.O_CREAT), 1))
    attempt("recv", lambda: near.recv(1))
    attempt("wait", child.wait)
    attempt("lock", lock.acquire)
    attempt("flock", lambda: fcntl.flock(open("lock"), fcntl.LOCK_EX))
    attempt("open to read", lambda: open("fifo"))
    attempt("open to write", lambda: open("fifo", "w"))
    child.kill(), child.wait(), os.unlink("fifo")

    saved = ctypes.create_string_buffer(256)
    libc.sigaction(signal.SIGALRM, bytes(256), saved), libc.sigaction(signal.SIGALRM, saved, None)
    libc.sigaction(signal.SIGALRM, None, saved), libc.sigaction(signal.SIGALRM, saved, None)
    attempt("put back", lambda: os.read(reading, 1))
    if not os.fork():
        attempt("forked", lambda: os.read(reading, 1))
        os._exit(0)
    os.wait()

    signal.signal(signal.SIGALRM, lambda *_: None), signal.siginterrupt(signal.SIGALRM, False)
    threading.Timer(0.1, os.write, (writing, b"x")).start(), signal.setitimer(signal.ITIMER_REAL, 0.02)
    print("repeated", libc.read(reading, saved, 1))
"""


def test_no_signal_makes_a_file_call_fail(lab):
    lab.ends(run := lab.script(FILE_CALLS))
    assert lab.client.logs(run) == "0 [14, 15, 17]\n"


def test_an_alarm_ends_the_waits_that_it_ends_in_a_shell(lab):
    lab.write("waits.py", WAITS)
    expected = subprocess.run([sys.executable, "-u", "waits.py"], capture_output=True, text=True, check=True).stdout
    assert expected.count("ended") == 11 and expected.endswith("repeated 1\n")
    lab.ends(run := lab.client.run("python waits.py")["id"])
    assert lab.client.logs(run) == expected


def test_a_program_that_asks_not_to_be_dumpable_is_served_like_any_other(lab):
    make(lab.work, {".gitignore": "out", "out/a": "mine"})
    hide = """
    import ctypes
    print(ctypes.CDLL(None).prctl(4, 0, 0, 0, 0), ctypes.CDLL(None).prctl(3), open("out/a", "w").write("the run's"))
    """
    lab.ends(run := lab.script(hide + FILE_CALLS.replace("150", "20")))
    assert (lab.client.logs(run), (lab.work / "out/a").read_text()) == ("0 1 9\n0 [14, 15, 17]\n", "mine")
