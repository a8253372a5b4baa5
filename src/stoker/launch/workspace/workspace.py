"""What a supervisor asks of a run's workspace."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stoker.launch.plan import Plan
from stoker.launch.workspace import guard, layout
from stoker.launch.workspace.earlier import EarlierFiles
from stoker.launch.workspace.view import View, is_under
from stoker.runtime.credentials import digest_of_settings
from stoker.runtime.errors import StokerError
from stoker.runtime.files import names_in, read_json
from stoker.runtime.folders import AttemptFolder, RunFolder

Result = TypeVar("Result")


class Workspace:
    """Making one lays the run's files out. A job has none, nor has a run that works in a shared folder."""

    def __init__(self, attempt: AttemptFolder, plan: Plan) -> None:
        self._attempt, self._plan = attempt, plan
        self._guard: guard.Guard | None = None
        self._view: View | None = None
        self._earlier: EarlierFiles | None = None
        # Where programs start.
        self.folder = plan.folder
        self._copied: list[str] = []
        self._full_paths: re.Pattern[str] | None = None
        run = attempt.run
        submission = read_json(run.submission_file) if run.submission_file.exists() else {}
        if not submission.get("code") or plan.folder != str(run.code):
            return
        if attempt.number == 1:
            _require_unchanged(submission)
        self._view = view = layout.lay_out(run, plan.share, _say, is_guarded=guard.is_available())
        self.folder = str(run.code.resolve())
        if submission.get("is_here", "PATH" in submission["environment"]):
            self._copied = [submission["code"]["root"], *submission["code"].get("beside", ())]
            self._full_paths = _pattern_for(run, submission["code"]["root"])
        self._earlier = earlier = EarlierFiles(attempt, [*plan.share, *view.made()], _say)
        if guard.is_available():
            self._guard = guard.Guard(view, earlier)
        else:
            earlier.keep_all()

    def pointed_at_copy(self, text: str) -> str:
        """An argument or a variable, in which `$PWD/out` then names the run's `out` and not its submitter's."""
        return self._full_paths.sub(lambda _: self.folder, text) if self._full_paths else text

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        """`variables`, with what points a program at the run's copy."""
        variables = {name: self.pointed_at_copy(value) for name, value in variables.items()} | {"PWD": self.folder}
        if not self._attempt.run.submission_file.exists():
            return variables
        (folder := self._attempt.lent_package).mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("sitecustomize.py"), folder)
        (folder / "copied-folders").write_bytes(
            os.fsencode("\0".join([str(self._attempt.run.workspace), *self._copied]))
        )
        # In full, so that they hold for a Python that is started in another folder.
        given = filter(None, [str(folder), *variables.get("PYTHONPATH", "").split(os.pathsep)])
        entries = (os.path.normpath(os.path.join(self.folder, entry)) for entry in given)
        return variables | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(entries))}

    def own(self, path: Path) -> None:
        """For a write of the supervisor's, which nothing guards: the folders on the way become the run's own."""
        if self._view:
            self._view.locate(os.getpid(), str(path), follow=False, taking_over=True)

    def goes_on_from(self, saves: list[Path]) -> None:
        """A program that resumes replaces its checkpoints by newer ones, so these are not kept under `earlier`."""
        if self._earlier:
            self._earlier.forget(saves)

    def guarding(self, start: Callable[[], Result]) -> Result:
        """Calls `start`. The processes that it starts write to their own copies."""
        return self._guard.over(start) if self._guard else start()

    def close(self) -> None:
        # Other machines may still be at work in it.
        if self._guard and not self._plan.spans:
            layout.clear_surroundings(self._attempt.run)


def _require_unchanged(submission: dict[str, Any]) -> None:
    for name, digest in submission.get("unfrozen", {}).items():
        if digest_of_settings(Path(submission["links"][name])) != digest:
            raise StokerError(
                f"{name} has changed since the run was submitted, and was not copied then because it holds a key. "
                "Move the key to `stoker secret` and submit again, or resume the run to use the file as it is now."
            )


def _pattern_for(run: RunFolder, root: str) -> re.Pattern[str] | None:
    """Finds the submitted folder's path before a name that both it and the copy have."""
    names = {name for name in os.listdir(run.code) if os.path.lexists(f"{root}/{name}")}
    names |= names_in(run.snapshot)
    # An environment knows its own place.
    kept = ("pyvenv.cfg", "conda-meta")
    names = {name for name in names if not any(os.path.exists(f"{root}/{name}/{each}") for each in kept)}
    # Below a home folder lie programs' caches, and below Stoker's the run itself.
    names = {name for name in names if not is_under(str(run.path), [f"{root}/{name}"])}
    if not names or is_under(os.path.expanduser("~"), [root]):
        return None
    choice = "|".join(map(re.escape, sorted(names)))
    return re.compile(rf"(?<![\w./~-]){re.escape(root)}(?=/({choice})(?![\w.+@-]))")


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"stoker: {message}", flush=True)
