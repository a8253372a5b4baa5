"""Whatever a journal holds, reading it ends without an error and the run can be shown."""

import json
import zlib
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from stoker.api.runs import RunDetail
from stoker.control.control import Control
from stoker.control.follower import Followed
from stoker.launch.launchers.local import LocalLauncher
from stoker.launch.sparse import free_start
from stoker.runtime.exits import Exit
from stoker.runtime.folders import Home, new_id
from stoker.runtime.journal import Journal, pack_series, read_journal
from stoker.server.history.metrics import metrics_json
from stoker.server.history.windows import hardware_windows
from stoker.server.runs.views import run_detail
from stoker.store.tables import AttemptRow, RunRow

SOUND = [
    {"kind": "points", "series": pack_series({"loss": [1, 1000, 0.5, 2, 2000, 0.25]})},
    {"kind": "scalars", "series": pack_series({"board": [1, 1000, 0.5]}), "first_steps": {"board": 1}},
    {"kind": "reading", "values": {"cpu/percent": 1.0}, "joules": None},
    {"kind": "started", "phase": "starting", "pids": [1]},
    {"kind": "mark"},
    {"kind": "saved"},
    {"kind": "restored", "step": 1, "attempt": 1, "journal_offset": 10},
    {"kind": "rewound", "step": 2},
    {"kind": "settings", "spec": {"trial": "a:b", "time_limit": "1 hours"}},
    {"kind": "plan", "total_steps": 10, "steps_per_epoch": 5, "device": "cpu"},
    {"kind": "accumulate", "pieces": 2},
    {"kind": "phase", "name": "training"},
    {"kind": "timing", "seconds": {"compute": 10.0, "data": 1.0}},
    {"kind": "resumed", "exact": True, "because": ""},
    {"kind": "finished", "reason": None},
    {"kind": "error", "message": "It broke.", "retry": True},
    {"kind": "notice", "message": "Mind this."},
    {"kind": "span", "name": "epoch", "number": 1, "step": 2, "began": 1.0},
    {"kind": "image", "name": "any", "step": 1, "file": "a.png"},
    {"kind": "table", "name": "any", "step": 1, "columns": ["a"], "rows": [[1.5]], "total": 1},
    {"kind": "histogram", "name": "any", "step": 1, "edges": [0, 1], "counts": [2]},
    {"kind": "withdrawn", "names": ["board"]},
    {"kind": "redone", "of": "image", "name": "any", "step": 1},
    {"kind": "config", "params": {"lr": 0.1}},
]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=()), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["loss", "compute", "epochs", "\ud800"]), inner)
    ),
    max_leaves=4,
)
odd_series = st.dictionaries(st.text(max_size=3), st.lists(st.floats() | st.integers(0, 9), max_size=6)).map(
    pack_series
)


@st.composite
def records(draw):
    record = {"time": 1.5, **draw(st.sampled_from(SOUND))}
    if key := draw(st.sampled_from([None, *record])):
        record[key] = draw(odd_series if key == "series" and draw(st.booleans()) else anything)
        if draw(st.integers(0, 9)) == 0:
            del record[key]
    return record


def line(body):
    return b"%08x %s\n" % (zlib.crc32(body), body)


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home")).create()
    with closing(LocalLauncher(home.path)) as launcher:
        yield Control(home, launcher)


@given(
    st.lists(
        st.binary(max_size=30)
        | st.binary(max_size=30).map(line)
        | anything.map(lambda each: line(json.dumps(each).encode()))
    )
)
def test_any_bytes(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "bytes.journal"
    path.write_bytes(line(b'{"kind":"mark"}') + b"".join(pieces))
    assert list(read_journal(path)) == [({"kind": "mark"}, 25)]


@settings(max_examples=250)
@given(st.lists(records(), max_size=10), st.lists(records(), max_size=5), st.sampled_from(["trial", "command"]))
def test_any_records(control, program, supervisor, kind):
    folder = control.home.run(new_id()).attempt(1)
    folder.path.mkdir(parents=True)
    for path, written in ((folder.journal, program), (folder.hardware_journal, supervisor)):
        path.write_bytes(b"".join(line(json.dumps(record).encode()) for record in written))
    with control.edit() as edit:
        run = RunRow(
            id=folder.run.id, name="any", kind=kind, user="any", spec={}, created=0, state="running", attempts=1
        )
        edit.session.add(run)
        edit.session.flush()
        edit.session.add(attempt := AttemptRow(run=run.id, number=1, began=0))
        edit.session.flush()
        followed = Followed(folder)
        followed.catch_up(edit, run, attempt, None)
        while run.state == "running":
            followed.catch_up(edit, run, attempt, Exit("exited", 2, 0))
    with control.database() as session:
        shape = TypeAdapter(RunDetail)
        json.loads(shape.dump_json(shape.validate_python(run_detail(control, session, run, 3))))
        hardware_windows(session, run, None)
    assert (
        json.loads(b"".join(metrics_json(control.database, run.id, None, (0, 2**53), None))).keys()
        == run.summary.keys()
    )


def test_a_journal_whose_start_is_freed_is_read_on_and_written_on(tmp_path):
    journal = Journal(path := tmp_path / "journal")
    ends = [journal.event("notice", message="x" * 5000) for _ in range(20)]
    journal.close()
    before = path.stat().st_blocks
    free_start(path, ends[-1] - 1)
    later = Journal(path)
    later.event("mark")
    later.close()
    assert [record["kind"] for record, _ in read_journal(path, ends[-1])] == ["mark"] and not later.is_new
    assert path.stat().st_blocks < before / 4
