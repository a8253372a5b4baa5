import time

import pytest

from stoker.control import runs, sweeps
from stoker.control.scheduler import _past_usage
from stoker.server.usage.routes import get_use_by_user
from stoker.store.ranking import members_of
from stoker.store.tables import AttemptRow, SweepRow
from tests.control.test_ticks import control, new_sweep  # noqa: F401


def test_removing_runs_and_sweeps_changes_neither_the_report_nor_whose_turn_it_is(control):  # noqa: F811
    sweep, now = new_sweep(control, [1, 2, 3], at_once=3), time.time()
    with control.edit() as edit:
        for member, run in members_of(edit.session, sweep.id):
            run.state, run.user = "finished", "bob" if member.number == 3 else "ann"
            if member.number == 2:
                run.spec = run.spec | {"resources": {"gpus": 2, "gpu_memory": "4GB"}}
            for number, hours_ago in enumerate((300, 2), 1):
                times = {"began": now - hours_ago * 3600, "ended": now - (hours_ago - 1) * 3600}
                edit.session.add(AttemptRow(run=run.id, number=number, machine="m", gpus=["a", "b"], energy=5, **times))

    def figures():
        with control.edit(now) as edit:
            return get_use_by_user(edit.session, 7), get_use_by_user(edit.session, 30), _past_usage(edit)

    week, month, turns = before = figures()
    assert [tuple(each.values()) for each in week] == [("ann", 2, 2, 4, 10), ("bob", 1, 1, 2, 5)]
    assert [each["gpu_hours"] for each in month] == [8, 4]
    assert turns == pytest.approx({"ann": 0.625, "bob": 0.5})
    with control.edit() as edit:
        runs.remove(edit, members_of(edit.session, sweep.id)[0][1])
    assert figures() == before
    with control.edit() as edit:
        sweeps.remove(edit, edit.session.get(SweepRow, sweep.id))
    assert figures() == before
