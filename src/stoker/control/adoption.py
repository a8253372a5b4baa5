"""Picks up runs that `stoker.init` or `stoker.fit` began on their own, live or long after."""

import getpass
from pathlib import Path

from stoker.control.edit import Edit
from stoker.runtime.folders import Home
from stoker.store import usage
from stoker.store.tables import AttemptRow, RunRow


def adopt(edit: Edit, note: Path) -> None:
    """`note` is the file `RUN.ATTEMPT` in the inbox. It stays there until that attempt's turn comes.

    It is empty, or names the user who pushed the run.
    """
    run_id, _, number = note.name.partition(".")
    folder = edit.home.run(run_id)
    run = edit.session.get(RunRow, run_id)
    if number.isdecimal() and folder.record_file.exists() and (run is None or run.attempts < int(number)):
        if run is None:
            record = folder.read_record()
            kind = "trial" if "trial" in record.spec else "command"
            details = {"name": record.name, "spec": record.spec, "created": record.created, "started": record.created}
            parent = edit.session.get(RunRow, folder.parent or "")
            user = parent.user if parent else note.read_text() or getpass.getuser()
            run = RunRow(id=run_id, kind=kind, user=user, standalone=True, parent=folder.parent, **details)
            run.take_labels(({"project": parent.project, "tags": parent.tags} if parent else {}) | record.spec)
            edit.session.add(run)
            edit.session.flush()
            usage.take_back(edit.session, run_id)
        if run.state == "running":
            return
        edit.move(run, "running")
        run.attempts, run.phase = int(number), "running"
        edit.session.add(AttemptRow(run=run_id, number=run.attempts, began=note.stat().st_mtime))
    edit.after_commit.append(note.unlink)


def notes_in_order(home: Home) -> list[Path]:
    return sorted(home.notes(), key=lambda note: (len(note.name), note.name))
