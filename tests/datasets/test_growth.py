"""Work is counted in SQLite's instructions and memory in Python's allocations, so neither depends on the machine."""

import json
import sqlite3
import tracemalloc

import pytest

from stoker.datasets.importer import import_dataset
from stoker.spec.data import DataSpec
from tests.datasets.samples import fill


def classes_of_images(folder, count):
    fill(folder, {f"class {number}": 2 for number in range(count // 2)})


def repeated_texts(folder, count):
    rows = (f"text number {number // 2},topic {number % 3}\n" for number in range(count))
    (folder / "texts.csv").write_text("text,label\n" + "".join(rows))


def chats(folder, count, length):
    rows = ({"prompt": f"question {number}", "response": "some words " * length} for number in range(count))
    (folder / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))


def prepared_import(folder, write, *sizes):
    (source := folder / "source").mkdir(parents=True)
    write(source, *sizes)
    return lambda: import_dataset(DataSpec(path=str(source)), folder / "v", previous=None, progress=lambda *_: None)


@pytest.mark.parametrize("write", [classes_of_images, repeated_texts])
def test_four_times_the_inputs_take_four_times_the_work(tmp_path, monkeypatch, write):
    connect, ticks = sqlite3.connect, []

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: ticks.append(count), 100)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    for count in (100, 400):
        prepared_import(tmp_path / str(count), write, count)()
    assert 3 < ticks.count(400) / ticks.count(100) < 4.5


def test_conversations_do_not_stay_in_memory(tmp_path):
    # The first import loads modules.
    prepared_import(tmp_path / "first", chats, 3, 1)()
    run = prepared_import(tmp_path, chats, 400, 4000)
    tracemalloc.start()
    try:
        run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "source/chats.jsonl").stat().st_size / 3
