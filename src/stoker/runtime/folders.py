"""Where everything lives under STOKER_HOME. Processes talk to each other only through these files."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stoker.runtime.files import names_in, read_json, require_format, write_json
from stoker.runtime.folds import moved_id

RUN_FORMAT = 1
ATTEMPT_VARIABLE = "STOKER_ATTEMPT"
# The folder of an upload that stands for the root of the sender's disk.
UPLOAD_ROOT = "uploaded.root"


def new_id() -> str:
    """Eight characters that are easy to read aloud. The first is a letter, so YAML never takes one for a number."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    return secrets.choice(letters) + "".join(secrets.choice(letters + "23456789") for _ in range(7))


class Home:
    def __init__(self, path: Path | None = None) -> None:
        if path is None:
            data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
            path = Path(os.environ.get("STOKER_HOME") or f"{data}/stoker")
        self.path = path.expanduser().resolve()
        self.runs = self.path / "runs"
        self.jobs = self.path / "jobs"
        self.datasets = self.path / "datasets"
        self.sweeps = self.path / "sweeps"
        # Folders on their way in or out. Whatever a crash leaves here is deleted.
        self.scratch = self.path / "scratch"
        # A run that starts without a server leaves its id here.
        self.inbox = self.path / "inbox"
        # A child run leaves it here, which it can from any machine of a cluster.
        self.cluster_inbox = self.runs / ".inbox"
        # Beside the datasets, since a run on any machine of a cluster may read one.
        self.uploads = self.datasets / "uploads"
        self.features = self.datasets / ".features"
        self.database = self.path / "stoker.db"
        # Of the mirror: accounts and datasets, and what removed runs and jobs used.
        self.lab_mirror = self.path / "lab.jsonl"
        self.usage_mirror = self.path / "usage.jsonl"
        self.config = self.path / "config.yaml"
        self.certificate = self.path / "certificate.pem"
        # Beside the runs, which every machine of a cluster sees.
        self.secrets = self.runs / ".secrets"
        # The admin's variables, for the server and every run.
        self.environment = self.path / "environment"
        self.login = self.path / "login.json"
        # Held, shared, during each change to the server's state. A backup takes it to have a moment without any.
        self.edit_lock = self.path / "edit.lock"
        self.token = self.path / "token.json"
        self.server_file = self.path / "server.json"
        self.server_lock = self.path / "server.lock"
        self.starter_lock = self.path / "starter.lock"
        self.server_log = self.path / "server.log"

    def create(self) -> Home:
        # One that holds other things, such as a user's own home, is not ours to close. What goes into it is private.
        with suppress(OSError):
            if not any(self.path.iterdir()):
                self.path.chmod(0o700)
        for folder in (self.path, self.runs, self.jobs, self.datasets, self.sweeps, self.scratch, self.inbox):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self

    def notes(self, pattern: str = "*") -> list[Path]:
        """Files named `RUN.ATTEMPT`, for the attempts that a server has yet to adopt."""
        return [*self.inbox.glob(pattern), *self.cluster_inbox.glob(pattern)]

    def unadopted(self) -> set[str]:
        """Runs that no server can know of yet. A child run's first attempt has its parent's number."""
        return {note.stem for note in (*self.inbox.glob("*.1"), *self.cluster_inbox.glob("*"))}

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.runs / run_id)

    def job(self, job_id: str) -> RunFolder:
        return RunFolder(self.jobs / job_id)


@dataclass(frozen=True)
class RunRecord:
    """What was asked for. Only the number of workers ever changes."""

    name: str
    spec: dict[str, Any]
    created: float
    # The id of a version, or of one of its folds.
    dataset: str | None = None


class RunFolder:
    """A run's folder. A job's has the same shape."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.record_file = path / "run.json"
        # The spec with every automatic choice made, which later attempts reuse.
        self.settings_file = path / "settings.json"
        self.submission_file = path / "submission.json"
        self.submitter_file = path / "submitter.json"
        self.curve_names_file = path / "curve-names.json"
        # Where the captured curves have got to, for the next attempt.
        self.capture_file = path / "capture.json"
        self.trainings_file = path / "trainings.json"
        self.series_file = path / "series.json"
        self.parent_file = path / "parent"
        self.result_file = path / "result.json"
        # An empty file for each param that the program has read.
        self.params_read = path / "params-read"
        self.code = path / "code"
        # Once the run has begun, `code` is a link to its place in here.
        self.workspace = path / "workspace"
        # Code from outside the submitted folder. It never changes.
        self.beside = path / "beside"
        # The submitted folder as it was, which the run cannot change.
        self.snapshot = path / "snapshot"
        # Of a rerun or a fork: where it came from, and the checkpoints that it began with.
        self.lineage_file = path / "lineage.json"
        self.start = path / "start"
        # What one attempt saved and a later one replaced.
        self.earlier = path / "earlier"
        self.output = path / "output"
        # What a data run found out beside its weights.
        self.review = path / "review"
        self.final_evaluation = self.review / "evaluation.json"
        # Of a fold of a cross-validation.
        self.held_out_answers = self.review / "held-out.jsonl"
        self.held_out_figures = self.review / "held-out.json"
        self.warm_start = path / "warm-start"
        # Which splits a data run got, and the inputs that it moved since its first weights have learnt from them.
        self.splits_file = path / "splits.json"
        self.inputs = path / "inputs"
        self.checkpoints = path / "checkpoints"
        self.attempts = path / "attempts"

    @property
    def home(self) -> Home:
        return Home(self.path.parent.parent)

    @property
    def parent(self) -> str | None:
        """The queued command whose program began this run, if any."""
        return self.parent_file.read_text() if self.parent_file.exists() else None

    @property
    def learnt_from(self) -> str | None:
        """The id of a data run's dataset, with the splits that the run has."""
        dataset = self.read_record().dataset
        return dataset and moved_id(dataset, self.id if self.read_splits().get("moved") else None)

    def read_splits(self) -> dict[str, Any]:
        return dict(read_json(self.splits_file)) if self.splits_file.exists() else {}

    def attempt(self, number: int) -> AttemptFolder:
        return AttemptFolder(self.attempts / str(number))

    def attempt_numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.attempts.glob("[0-9]*"))

    def write_record(self, record: RunRecord) -> None:
        write_json(self.record_file, {"format": RUN_FORMAT, "id": self.id, **asdict(record)})

    def read_record(self) -> RunRecord:
        stored = read_json(self.record_file)
        require_format(stored.pop("format"), RUN_FORMAT, self.record_file)
        # For whoever meets the folder under another name.
        stored.pop("id", None)
        return RunRecord(**stored)


class AttemptFolder:
    """An attempt on several machines has a `part` for each, with a supervisor and that one's files."""

    def __init__(self, path: Path, part: int = 0) -> None:
        self.path = path
        self.part = part
        own = f"part-{part}." if part else ""
        self.number = int(path.name)
        self.run = RunFolder(path.parent.parent)
        self.launch_file = path / f"{own}launch.json"
        self.exit_file = path / f"{own}exit.json"
        self.processes_file = path / f"{own}processes.json"
        self.lent_package = path / f"{own}pythonpath"
        # On a cluster: the plan of all parts, and where a command's ranks meet.
        self.placement_file = path / "placement.json"
        self.rendezvous_file = path / "meeting.json"
        self.log = path / "output.log"
        self.provenance_file = path / "provenance.json"
        # On several machines, each writes one of these, and the server notes how much of each it has put in the log.
        self.part_log = path / f"part-{part}.log"
        self.gathered_file = path / "gathered.json"
        self.journal = path / "journal"
        # The journals of forked children.
        self.forks = path / "forks"
        self.images = path / "images"
        # What a command's processes tell capture, while it runs.
        self.reports = path / "reports" / "reports.jsonl"
        self.hardware_journal = path / f"{own}hardware.journal"
        # Held for as long as the attempt lives. Unlike a pid, a lock cannot outlive its process or be reused.
        self.alive_lock = path / f"{own}alive.lock"
        self.writer_lock = path / "writer.lock"

    def flag(self, name: str) -> Path:
        """An empty file that says something by existing, so that it can be said on a full disk."""
        return self.path / f"{name}.flag"

    def has(self, *flags: str) -> bool:
        """Whether any of these flags is raised, even just now and on another machine."""
        return not names_in(self.path).isdisjoint(f"{name}.flag" for name in flags)


class Flag:
    """The names of an attempt's flags."""

    # To the attempt.
    PAUSE = "pause"
    CANCEL = "cancel"
    # The server has given it up, and it must change nothing more.
    SUPERSEDED = "superseded"
    # The server's database no longer knows of it, so it saves and ends.
    DISOWNED = "disowned"
    EXPECTS_CHECKPOINT = "expects-checkpoint"
    # From the attempt.
    LISTENING = "listening"
    ACKNOWLEDGED = "acknowledged"
    DISK_FULL = "disk-full"
    # Followed by a number: the least size of a checkpoint that did not fit.
    NEEDS_BYTES = "needs-bytes-"
    # While a checkpoint is checked and synced, which takes long and changes no file.
    COMMITTING = "committing"
    # While processes are stopped by a signal. It holds their pids.
    SUSPENDED = "suspended"
    HEARTBEAT = "heartbeat"
    LEFT_EARLY = "left-early"
    # Of a command that saves by itself: it handled its stop signal and ended; its last save has been judged and copied.
    ANSWERED = "answered"
    SAVES_KEPT = "saves-kept"
