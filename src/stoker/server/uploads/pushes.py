"""Takes in a run that was made on another machine. From the inbox on, it is like one made here without the server."""

import os
import re
from pathlib import Path

from stoker.control import runs
from stoker.control.control import Control
from stoker.launch.workspace.written import files_under
from stoker.runtime.errors import ConflictError, StokerError
from stoker.runtime.exits import Exit
from stoker.runtime.files import link_or_copy, sync, sync_all
from stoker.runtime.folders import RunFolder, RunRecord
from stoker.runtime.journal import read_journal
from stoker.server.people.person import Person
from stoker.server.runs.inputs import staged_folder
from stoker.spec.run import Spec
from stoker.store.tables import RunRow

# Nothing that the server would act on, such as a list of processes to end.
_TAKEN = re.compile(
    r"settings\.json|output/.+|checkpoints/\d{6}-step-\d+/.+"
    r"|attempts/[1-9]\d{0,5}/(journal|hardware\.journal|output\.log|provenance\.json"
    r"|images/[^/]+|(cancel|acknowledged)\.flag)",
    re.DOTALL,
)


def take_in(control: Control, person: Person, run_id: str, files: Path) -> None:
    sent = RunFolder(files)
    with staged_folder(control.home, run_id) as staged:
        try:
            _copy(sent, staged)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise StokerError(f"The upload is not the folder of a run ({error!r}).") from None
        with control.edit() as edit:
            if known := edit.session.get(RunRow, run_id):
                person.require_owner(known.user, f"Run {run_id}")
                if not known.standalone or known.created != staged.read_record().created:
                    raise ConflictError(f"The server has another run with the id {run_id}, and that stays.")
                runs.remove(edit, known)
            elif control.home.run(run_id).path.exists():
                raise ConflictError(f"Run {run_id} is being taken in. Push it again once it is listed.")
            edit.after_commit.append(lambda: _move_in(control, staged, known.user if known else person.name))
            edit.reschedule = True


def _copy(sent: RunFolder, staged: RunFolder) -> None:
    record = sent.read_record()
    # `stoker.init` takes any command line and `stoker.fit` any class, which a spec would not.
    kind = "trial" if "trial" in record.spec else "command"
    Spec.parse({**record.spec, kind: "any:any"})
    staged.write_record(RunRecord(str(record.name)[:200], dict(record.spec), _moment(record.created)))
    staged.output.mkdir()
    taken = {path: staged.path / name for name, path in files_under(sent.path) if _TAKEN.fullmatch(name)}
    for folder in {target.parent for target in taken.values()}:
        folder.mkdir(parents=True, exist_ok=True)
    for path, target in taken.items():
        link_or_copy(path, target)
    sync_all(taken.values())
    if not staged.attempt_numbers():
        raise ValueError("it has no attempt")
    for number in staged.attempt_numbers():
        ending = Exit.read(sent.attempt(number))
        last_written = max(path.stat().st_mtime for path in staged.attempt(number).path.iterdir())
        checked = (
            Exit("exited", _moment(ending.time), int(bool(ending.code)))
            if ending
            else Exit("lost", _moment(last_written))
        )
        checked.write(staged.attempt(number))


def _moment(value: float) -> float:
    if not 0 <= value < 1e12:
        raise ValueError(f"{value} is not a time")
    return value


def _move_in(control: Control, staged: RunFolder, user: str) -> None:
    folder = RunFolder(staged.path.rename(control.home.run(staged.id).path))
    sync(control.home.runs)
    for number in folder.attempt_numbers():
        (note := staged.path.with_name("note")).write_text(user)
        # A note's own time is taken for the attempt's start.
        first, _ = next(read_journal(folder.attempt(number).journal), ({}, 0))
        if isinstance(began := first.get("time"), float) and 0 <= began < 1e12:
            os.utime(note, (began, began))
        note.rename(control.home.inbox / f"{folder.id}.{number}")
