"""Searching a run's log, and the end of a failed one."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.launch.logs import log_tail, plain, read_stretch
from stoker.runtime.folders import RunFolder
from stoker.server.history import log_search

TRACEBACK = 'Traceback (most recent call last):\n{}  File "a.py", line 2, in f\nKeyError: 1'


def logged(folder, *attempts):
    run = RunFolder(Path(folder))
    for number, text in enumerate(attempts, 1):
        run.attempt(number).path.mkdir(parents=True, exist_ok=True)
        run.attempt(number).log.write_bytes(text.encode())
    return run


def search(run, text, offset=0):
    matches, count = [], 0
    while True:
        found = log_search.search_log(run, text, offset)
        matches, count, offset = matches + found["matches"], count + found["count"], found["end"]
        if found["done"]:
            last = [found["unfinished"]] if found["unfinished"] else []
            return count + len(last), matches + last, offset


WORDS = ["Out of", "out \x1b[1;31mOF\x1b(B\x1b[m", "\x1b]8;;file://out of\x1b\\", "é", " ", "\n", "\r\n", "\r", "\0"]


@given(st.lists(st.lists(st.sampled_from(WORDS)).map("".join), min_size=1, max_size=3))
def test_each_line_that_holds_the_text_is_found_once_where_it_starts(attempts):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_search, "_SECONDS", -1)
        count, matches, _ = search(run := logged(folder, *attempts), "oUt of")
        lines = [(number, line) for number, text in enumerate(attempts, 1) for line in text.split("\n")]
        wanted = [(number, line) for number, line in lines if WORDS[0] in line or WORDS[1] in line]
        assert count == len(wanted)
        for match, (number, line) in zip(matches, wanted, strict=True):
            assert (match["attempt"], "out of" in match["text"].lower()) == (number, True)
            assert read_stretch(run, match["offset"], len(line.encode())).data.decode() == line


def test_a_match_is_found_across_blocks_in_an_endless_line_and_in_one_that_grows(tmp_path):
    run = logged(tmp_path, "x" * (2**20 - 3) + "needle" + "y" * 2**21 + "\n", "no\n" * 500_000 + "needle 1")
    count, (wide, growing), end = search(run, "needle")
    assert (count, wide["text"], growing["text"]) == (2, f"…{'x' * 300}needle{'y' * 300}…", "needle 1")
    with run.attempt(2).log.open("a") as log:
        log.write("0%\n" + "needle\n" * 2000)
    count, matches, _ = search(run, "needle", end)
    assert (count, len(matches)) == (2001, 1000)


@pytest.mark.parametrize(("frames", "noise"), [(0, 0), (60, 0), (400, 0), (5, 100), (5, 1000)])
def test_the_end_of_a_log_holds_the_last_attempts_traceback(tmp_path, frames, noise):
    traceback = TRACEBACK.format("  frame\n" * frames)
    coloured = traceback.replace("KeyError", "\x1b[1;35mKeyError\x1b[0m")
    tail = log_tail(logged(tmp_path, TRACEBACK.format("  earlier\n"), "step\n" * 50 + coloured + "\nbye" * noise))
    assert "Traceback" in tail and "line 2, in f\nKeyError: 1" in tail
    assert tail == plain(tail) and "earlier" not in tail and tail.count("\n") <= 150
