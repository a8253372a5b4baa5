"""The server's side of a wait."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from stoker.control import runs
from stoker.control.control import Control
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.folders import Home
from stoker.server.long_polling import held_while_active
from stoker.store.find import find_run, find_sweep
from stoker.store.tables import MemberRow, RunRow, SweepRow


@pytest.mark.parametrize(("kind", "find"), [("run", find_run), ("sweep", find_sweep)])
def test_an_answer_is_held_through_other_changes_until_the_run_ends_or_the_time_is_up(tmp_path, kind, find):
    """The sweep has ended, and its run has been resumed since."""
    home = Home(tmp_path).create()
    hold, request = held_while_active(kind, find).dependency, SimpleNamespace(path_params={kind: "named"})

    async def waits(control):
        held = asyncio.create_task(hold(request, control, 600))
        for change in (lambda edit, run: runs.change(edit, run, {"notes": "Still queued."}), runs.cancel):
            await hold(request, control, 0.05)
            assert not held.done()
            with control.edit() as edit:
                change(edit, edit.session.get(RunRow, "abcd"))
        await asyncio.wait_for(asyncio.gather(held, hold(request, control, 600)), 60)

    with closing(LocalLauncher(home.path)) as launcher, closing(Control(home, launcher)) as control:
        with control.edit() as edit:
            both = {"name": "named", "user": "ada", "spec": {"command": "true"}, "created": 0}
            edit.session.add(SweepRow(id="efgh", state="finished", templates={}, total=1, **both))
            edit.session.flush()
            edit.session.add(RunRow(id="abcd", kind="command", sweep="efgh", **both))
            edit.session.flush()
            edit.session.add(MemberRow(sweep="efgh", number=1, run="abcd", point={}, rungs=[]))
        asyncio.run(waits(control))
