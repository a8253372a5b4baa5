"""The server's side of a wait."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

from stoker.control import runs
from stoker.control.control import Control
from stoker.launch.launchers.local import LocalLauncher
from stoker.runtime.folders import Home
from stoker.server.long_polling import held_while_active
from stoker.store.find import find_run
from stoker.store.tables import RunRow


def test_an_answer_is_held_through_other_changes_until_the_run_ends_or_the_time_is_up(tmp_path):
    home = Home(tmp_path).create()
    hold, request = held_while_active("run", find_run).dependency, SimpleNamespace(path_params={"run": "named"})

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
            spec = {"command": "true"}
            edit.session.add(RunRow(id="abcd", name="named", kind="command", user="ada", spec=spec, created=0))
        asyncio.run(waits(control))
