"""What a supervisor asks of a run's workspace."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stoker.launch.plan import Plan
from stoker.launch.site import SITE, with_site
from stoker.launch.workspace import guard, layout
from stoker.launch.workspace.earlier import EarlierFiles
from stoker.launch.workspace.pointers import HOOKS, Pointers
from stoker.launch.workspace.view import View
from stoker.runtime.credentials import digest_of_settings
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json, write_json
from stoker.runtime.folders import AttemptFolder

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
        self._linked: list[str] = []
        self._pointers: Pointers | None = None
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
            self._linked = list(submission.get("links", {}).values())
        self._pointers = Pointers(run, self._copied[0] if self._copied else None, submission["copied"], plan.arguments)
        self._pointers.rewrite_scripts()
        self._earlier = earlier = EarlierFiles(attempt, [*plan.share, *view.made()], _say)
        if guard.is_available():
            self._guard = guard.Guard(view, earlier)
        else:
            earlier.keep_all()

    def pointed_at_copy(self, text: str) -> str:
        """An argument or a variable, in which `$PWD/out` then names the run's `out` and not its submitter's."""
        return self._pointers.in_text(text) if self._pointers else text

    def command(self, words: list[str]) -> list[str]:
        """The same for all of a command."""
        return self._pointers.in_command(words) if self._pointers else words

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
        if self._view and self._view.rules["project"] and not self._guard:
            write_json(rules := folder / "originals.json", self._view.rules | {"linked": self._linked})
            variables |= {"STOKER_ORIGINALS": str(rules)} | with_site(variables)
        given = variables.get("PYTHONPATH", "").split(os.pathsep)
        hooks = [str(folder), SITE] if SITE in given else [str(folder)]
        # In full, so that they hold for a Python that is started in another folder.
        entries = (os.path.normpath(os.path.join(self.folder, entry)) for entry in (*hooks, *given) if entry)
        return variables | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(entries)), HOOKS: os.pathsep.join(hooks)}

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


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"stoker: {message}", flush=True)
