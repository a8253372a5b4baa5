"""What a rebuild works out from a run's or a dataset's own files, where the mirror does not reach."""

import getpass
import mmap
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from stoker.control import attempts, datasets
from stoker.control.edit import Edit
from stoker.control.ingest import Ingest
from stoker.launch.plan import Plan
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.exits import Exit
from stoker.runtime.files import read_json
from stoker.runtime.folders import AttemptFolder, Flag, RunFolder
from stoker.runtime.folds import parse_fold_id
from stoker.store.mirror import DAMAGE
from stoker.store.tables import AttemptRow, DatasetRow, RunRow

_WAITS = "It was waiting, or had been set aside, when the database was lost. Resume it to queue it."


def new_run(folder: RunFolder) -> RunRow:
    """The run as it was submitted. Its owner is not in its folder, so it goes to the server's own user."""
    record = folder.read_record()
    spec = record.spec | (read_json(folder.settings_file) if folder.settings_file.exists() else {})
    run = RunRow(
        id=folder.id,
        name=record.name,
        kind=next((kind for kind in ("command", "trial") if kind in record.spec), "data"),
        user=getpass.getuser(),
        # Nothing starts by itself that someone may have paused or cancelled.
        state="paused",
        reason=_WAITS,
        priority=spec.get("priority") or 0,
        spec=spec,
        dataset=record.dataset and parse_fold_id(record.dataset)[0],
        standalone=not folder.submission_file.exists(),
        parent=folder.parent,
        created=record.created,
    )
    run.take_labels(spec)
    return run


def replay(edit: Edit, run: RunRow, *, is_mirrored: bool, has_history: bool) -> bool:
    """Read what the run's journals still hold, and conclude the attempts that its rows do not know.

    Returns:
        Whether its curves are whole, which they are not if a part of a journal is neither stored nor still there.
    """
    folder, is_whole = edit.home.run(run.id), True
    # The server adopts these by itself.
    noted = {int(note.suffix[1:]) for note in edit.home.notes(f"{run.id}.[0-9]*")}
    for number in folder.attempt_numbers():
        files, attempt = folder.attempt(number), edit.session.get(AttemptRow, (run.id, number))
        if attempt is None and number in noted:
            break
        is_new = number > run.attempts
        if is_new and run.state == "running":
            _conclude(edit, run, edit.attempt(run), folder.attempt(run.attempts))
        attempt = attempt or _new_attempt(edit, run, files)
        if is_new:
            run.state, run.reason, run.ended, run.attempts = "running", None, None, number
            run.gpus, run.started = attempt.gpus, run.started or attempt.began
        is_freed = files.exit_file.exists() and not (files.journal.exists() or files.hardware_journal.exists())
        is_whole &= _read_journals(edit, run, attempt, files) and (has_history or not is_freed)
        if is_new and files.exit_file.exists():
            _conclude(edit, run, attempt, files)
    newest = Checkpoints(folder.checkpoints).listed()[-1:]
    run.checkpoint = newest[0].path.name if newest else None
    if not is_mirrored:
        run.step = max(run.step, newest[0].mark.step if newest else 0)
        if run.state == "queued":
            run.state, run.reason = "paused", f"{run.reason} Resume it to go on."
    if run.state != "running":
        run.phase, run.seconds_left, run.pids = None, None, []
    return is_whole


def _new_attempt(edit: Edit, run: RunRow, files: AttemptFolder) -> AttemptRow:
    began = min(path.lstat().st_mtime for path in (files.path, *files.path.iterdir()))
    attempt = AttemptRow(run=run.id, number=files.number, began=began)
    with suppress(*DAMAGE):
        if ending := Exit.read(files):
            # A copy of the home may have lost its files' times.
            attempt.began = min(began, ending.time)
        plan = Plan.read(files)
        attempt.machine, attempt.gpus = attempts.BETWEEN_MACHINES.join(plan.machines), plan.gpus
        # A resumed run is exact only with as many threads as before.
        run.cpus = plan.threads and plan.threads * max(1, len(plan.ranks_on(0)) - plan.elastic)
    edit.session.add(attempt)
    edit.session.flush()
    return attempt


def _read_journals(edit: Edit, run: RunRow, attempt: AttemptRow, files: AttemptFolder) -> bool:
    stored = attempt.journal_offset, attempt.hardware_offset
    attempt.journal_offset = _first_record(files.journal, attempt.journal_offset)
    attempt.hardware_offset = _first_record(files.hardware_journal, attempt.hardware_offset)
    is_whole = stored == (attempt.journal_offset, attempt.hardware_offset)
    while not Ingest(edit, run, attempt, files).read():
        pass
    return is_whole


def _first_record(journal: Path, offset: int) -> int:
    """`offset`, or if the journal has been freed there, the start of the first whole line after that."""
    if not journal.exists() or journal.stat().st_size <= offset:
        return offset
    with journal.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return offset if content[offset] else max(offset, content.find(b"\n", offset) + 1)


def _conclude(edit: Edit, run: RunRow, attempt: AttemptRow, files: AttemptFolder) -> None:
    ending = Exit.read(files) or Exit("lost", attempt.began)
    if files.has(Flag.PAUSE) and not files.has(Flag.CANCEL):
        attempt.intent = attempt.intent or "pause"
    # The journal's word for it may be gone. Stoker's loop ends well only at its end, or after it has answered a stop.
    attempt.completed |= (ending.cause, ending.code) == ("exited", 0) and not (
        run.standalone or files.has(Flag.ACKNOWLEDGED) or files.has(Flag.DISK_FULL)
    )
    attempts.end(edit, run, attempt, ending)


def add_datasets(edit: Edit) -> list[str]:
    """Give a row to each dataset that has none, named as runs name it or else for its source. Returns the names."""
    rows = list(edit.session.scalars(select(DatasetRow)))
    known, names = {row.id for row in rows}, []
    for manifest in sorted(edit.home.datasets.glob("[!.]*/manifest.json"), key=lambda path: path.stat().st_mtime):
        if (content := manifest.parent.name) in known:
            continue
        with suppress(*DAMAGE):
            source = read_json(manifest)["options"]["path"]
            paths = (
                spec["data"]["path"] for spec in edit.session.scalars(select(RunRow.spec).filter_by(dataset=content))
            )
            called = max((path for path in paths if "/" not in path and path != content), default="")
            name, _, cited = called.partition("@")
            name = name or next((row.name for row in rows if row.source == source), None)
            name = name or datasets.free_name(source, {row.name for row in rows})
            is_free = cited.isdecimal() and not edit.session.get(DatasetRow, (name, int(cited)))
            version = int(cited) if is_free else datasets.next_version(edit.session, name)
            rows.append(
                DatasetRow(name=name, version=version, id=content, source=source, added=manifest.stat().st_mtime)
            )
            edit.session.add(rows[-1])
            names.append(f"{name}@{version}")
    return names
