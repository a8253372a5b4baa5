import errno
import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.runtime import journal as journal_module
from stoker.runtime.errors import StokerError
from stoker.runtime.journal import BUFFERED_POINTS, Journal, read_journal


def write(path, count):
    journal = Journal(path)
    ends = [journal.event("note", number=number) for number in range(count)]
    journal.close()
    return ends


def numbers(path, offset=0):
    return [record["number"] for record, _ in read_journal(path, offset) if record["kind"] == "note"]


@given(st.floats(0, 1), st.binary(max_size=40))
def test_a_torn_journal_is_read_up_to_the_tear(tmp_path_factory, share, garbage):
    path = tmp_path_factory.mktemp("torn") / "journal"
    ends = write(path, 6)
    tear = round(share * ends[-1])
    path.write_bytes(path.read_bytes()[:tear] + b"\0" + garbage)
    assert numbers(path) == [number for number, end in enumerate(ends) if end <= tear]


def test_a_changed_byte_ends_the_reading(tmp_path):
    write(path := tmp_path / "journal", 4)
    path.write_bytes(path.read_bytes().replace(b'"number":2', b'"number":7'))
    assert numbers(path) == [0, 1]


def test_reading_goes_on_from_an_offset(tmp_path):
    ends = write(path := tmp_path / "journal", 4)
    assert numbers(path, ends[1]) == [2, 3]


def test_a_later_writer_goes_on_after_the_last_whole_record(tmp_path):
    write(path := tmp_path / "journal", 2)
    path.write_bytes(path.read_bytes() + b"12345678 {half")
    write(path, 1)
    assert numbers(path) == [0, 1, 0]


def test_a_write_that_meets_a_full_disk_loses_and_doubles_nothing(tmp_path, monkeypatch):
    journal, real = Journal(path := tmp_path / "journal"), os.pwrite
    journal.event("note", number=0)

    def fill_up(descriptor, data, offset):
        if offset >= 70:
            raise OSError(errno.ENOSPC, "full")
        return real(descriptor, data[:10], offset)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "pwrite", fill_up)
        journal.flush()
    journal.event("note", number=1)
    journal.close()
    assert numbers(path) == [0, 1]


def test_the_buffer_is_bounded_and_values_come_back_exactly(tmp_path):
    journal = Journal(path := tmp_path / "journal")
    values = [math.inf, 0.1 + 0.2, 5e-324, *map(float, range(BUFFERED_POINTS - 2))]
    for step, value in enumerate(values):
        journal.points({"x": value}, step)
    (flat,) = [record["series"]["x"] for record, _ in read_journal(path) if record["kind"] == "points"]
    assert flat[2::3].tolist() == values


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(journal_module, "JOURNAL_FORMAT", 99)
        write(path := tmp_path / "journal", 1)
    with pytest.raises(StokerError, match="newer Stoker"):
        numbers(path)
