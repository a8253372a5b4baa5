"""Submitting, listing and steering runs."""

from __future__ import annotations

import getpass
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from stoker.api.states import ACTIVE
from stoker.client.connection import POLL_SECONDS, Connection, segment
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.runtime.folders import new_id
from stoker.runtime.variables import require_secret, settings_in
from stoker.spec.limits import SEARCH_PATHS

if TYPE_CHECKING:
    from stoker.api.runs import RunChange, RunDetail, RunView, Submission
    from stoker.api.sweeps import SweepDetail, SweepView
    from stoker.client.uploads import OnUpload

    Detail = RunDetail | SweepDetail
    View = RunView | SweepView

_LONGEST_POLL_SECONDS = 1


class RunCalls(Connection):
    def train(
        self,
        spec: str | Path | Mapping[str, Any] | None = None,
        /,
        *,
        secrets: Sequence[str] = (),
        on_upload: OnUpload | None = None,
        typed: Sequence[str] = (),
        **overrides: Any,
    ) -> Detail:
        """Queue a run or a sweep, and return at once.

        Args:
            spec: A mapping, a spec file, images, a dataset's name, or `file.py:Class`.
            secrets: Names of your variables that the run gets, as with `-e`. Settings such as `HF_HOME` go unasked.
            on_upload: Called with the bytes sent and their total, where files have to be uploaded.
            typed: Overrides as on the command line, such as `"params.lr=1e-3,1e-4"`.
            **overrides: Dotted keys of the spec.

        Returns:
            The queued run or sweep, as `show` gives it.

        Raises:
            StokerError: For a mistake in the spec. The message names the key.
        """
        # Loaded here, so that commands which only read start quickly.
        from stoker.client.code import send_code
        from stoker.client.placement import Placer
        from stoker.client.specs import read_spec
        from stoker.spec.run import Spec
        from stoker.spec.sweep import fold_comma_lists
        from stoker.spec.text import parse_overrides, spellings

        values_of_secrets = values_of(secrets)
        local, placer = read_spec(spec, parse_overrides(typed) | overrides), Placer(self, on_upload)
        values = placer.spec(parsed := Spec.parse(fold_comma_lists(local.values)))
        submission: Submission = {"id": new_id(), "spec": values, "user": getpass.getuser()}
        is_shared = self.is_own_server or placer.is_shared(local.code_root or Path.cwd(), as_data=False)
        submission["environment"] = settings_in(os.environ, is_same_machine=is_shared)
        submission["secrets"] = values_of_secrets
        if "command" in values or "setup" in values:
            submission["spellings"] = spellings(local.text, typed)
        if root := local.code_root:
            submission["code"] = send_code(self, placer, root, parsed, local.text, is_shared=is_shared)
            if is_shared and "data" not in values:
                submission["environment"] |= {name: os.environ[name] for name in SEARCH_PATHS if name in os.environ}
        queued: Detail = self.call("POST", "/sweeps" if parsed.is_sweep else "/runs", json=submission)
        return queued

    def run(self, command: str | Sequence[str], /, **overrides: Any) -> Detail:
        """Queue any program, with a copy of the current folder, and return at once.

        Args:
            command: The program and its arguments, as a list or one line. No shell runs it.
            **overrides: As for `train`.

        Returns:
            The queued run or sweep, as `show` gives it.

        Example:
            >>> client.run("python train.py --lr {lr}", params={"lr": 3e-4})
        """
        return self.train({"command": command}, **overrides)

    def push(self, run: str | Path, on_upload: OnUpload | None = None) -> Detail:
        """Send a run that `stoker.init` or `stoker.fit` recorded without the server. A second push replaces the first.

        Args:
            run: Its id on this machine, or its folder.
            on_upload: As for `train`.

        Returns:
            The run, once the server has taken it in.

        Raises:
            ConflictError: If the server has another run with that id.
        """
        from stoker.client.offline_runs import push

        run_id, attempts = push(self, run, on_upload)
        while True:
            with suppress(NotFoundError):
                if (detail := self.show(run_id))["kind"] != "sweep" and detail["attempts"] >= attempts:
                    return self.wait(run_id)
            time.sleep(POLL_SECONDS / 4)

    def ls(
        self,
        *,
        states: Sequence[str] | None = None,
        limit: int | None = None,
        filter: str | None = None,
        project: str | None = None,
        tags: Sequence[str] | None = None,
    ) -> list[RunView]:
        """List runs.

        Args:
            states: Only runs in these states: queued, running, paused, finished, failed or cancelled.
            limit: At most this many.
            filter: Words and tests, as in `resnet optimizer.lr<0.1 val/accuracy>90% tag=paper`.
            project: Only runs in this project.
            tags: Only runs that have all of these tags.

        Returns:
            Runs, newest first, each with its `id`, `name`, `state`, `step`, `spec`, `summary` and more.

        Raises:
            StokerError: If the filter names a metric or a param that no run has.
        """
        params = {"state": states, "limit": limit, "filter": filter, "project": project, "tag": tags}
        return [_with_floats(run) for run in self.call("GET", "/runs", params=params)]

    def sweeps(self) -> list[SweepView]:
        """List sweeps.

        Returns:
            Sweeps, newest first, each with its `id`, `name`, `state`, `best` run and more.
        """
        sweeps: list[SweepView] = self.call("GET", "/sweeps")
        return sweeps

    def show(self, run: str) -> Detail:
        """Describe a run or a sweep.

        Args:
            run: A run or a sweep.

        Returns:
            What `ls` gives, and a run's `history` of attempts, `checkpoints` and `notices`, or a sweep's `members`.
        """
        detail: Detail = self._run_or_sweep("GET", run)
        return detail

    def watch(self, run: str) -> Iterator[Detail]:
        """Follow a run or a sweep until it is neither queued nor running.

        Args:
            run: A run or a sweep.

        Yields:
            What `show` gives, up to five times a second. The last has the state that it stopped in.
        """
        began = time.monotonic()
        yield (detail := self.show(run))
        while detail["state"] in ACTIVE:
            # Each answer takes a core from training for a moment, so a long wait asks less often. A sweep's is large.
            is_sweep = detail["kind"] == "sweep"
            pause = max(POLL_SECONDS * (4 if is_sweep else 1), (time.monotonic() - began) / 20)
            path = f"/{'sweeps' if is_sweep else 'runs'}/{detail['id']}"
            found = self._after(min(pause, _LONGEST_POLL_SECONDS), path)
            yield (detail := found if is_sweep else _with_floats(found))

    def wait(self, run: str, timeout: float | None = None) -> Detail:
        """Wait until a run or a sweep is neither queued nor running. A failure raises nothing: look at `state`.

        Args:
            run: A run or a sweep.
            timeout: Seconds. By default there is no limit.

        Returns:
            What `show` gives.

        Raises:
            TimeoutError: If the time is up. The run goes on.
        """
        began = time.monotonic()
        for detail in self.watch(run):
            if detail["state"] in ACTIVE and timeout is not None and time.monotonic() - began > timeout:
                raise TimeoutError(f"Run {detail['id']} is still {detail['state']} after {timeout:g} seconds.")
        return detail

    def pause(self, run: str) -> View:
        """Ask a run to save a checkpoint and give up its place. `wait` returns once it has.

        Args:
            run: A run or a sweep.

        Returns:
            The run or sweep, which may still be running.

        Raises:
            ConflictError: If it has ended.
        """
        return self._steer(run, "pause")

    def resume(self, run: str) -> View:
        """Queue a paused, failed or cancelled run again. It goes on from its newest checkpoint.

        Args:
            run: A run or a sweep.

        Returns:
            The run or sweep.

        Raises:
            ConflictError: If it has finished, or was started outside the queue.
        """
        return self._steer(run, "resume")

    def cancel(self, run: str) -> View:
        """Stop a run. Its curves and checkpoints stay.

        Args:
            run: A run or a sweep.

        Returns:
            The run or sweep, which may still be running.
        """
        return self._steer(run, "cancel")

    def change(self, run: str, **changes: Unpack[RunChange]) -> View:
        """Edit a run, or a sweep's name, project or tags. What is not named stays as it is.

        Args:
            run: A run, or a sweep, whose runs all get its project and tags.
            **changes: `name`, `project`, `priority`, `notes`, `tags`, or the `workers` that a stopped run goes on with.
                `add_tags` and `remove_tags` leave its other tags alone, also those that someone else has just added.

        Returns:
            The changed run or sweep.
        """
        view: View = self._run_or_sweep("PATCH", run, json=changes)
        return view

    def priority(self, run: str, level: int) -> View:
        """Change a run's priority.

        Args:
            run: A run.
            level: From -1000 to 1000, and higher goes first. Only an admin may raise it above 0.

        Returns:
            The changed run.
        """
        return self.change(run, priority=level)

    @overload
    def rm(self, run: str) -> View: ...

    @overload
    def rm(self, run: list[str]) -> list[View]: ...

    def rm(self, run: str | list[str]) -> Any:
        """Delete runs with their checkpoints and output.

        Args:
            run: A run or a sweep, or a list of them. If one is refused, all stay.

        Returns:
            What was deleted, as `ls` gave it. For a list, a list.

        Raises:
            ConflictError: If it is running, or a job is using it.
        """
        if isinstance(run, str):
            return self._run_or_sweep("DELETE", run)
        removed = self.call("POST", "/removals", json={"names": list(run)})
        return [each if each["kind"] == "sweep" else _with_floats(each) for each in removed]

    def extend(
        self, sweep: str, runs: int | None = None, choices: Mapping[str, Sequence[Any]] | None = None
    ) -> SweepView:
        """Add runs to a sweep. It keeps what it has learned.

        Args:
            sweep: Its id or name.
            runs: How many more, for a random or tpe sweep.
            choices: More values by dotted key, for a grid.

        Returns:
            The sweep.
        """
        extension = {"choices": choices or {}} | ({"runs": runs} if runs is not None else {})
        view: SweepView = self.call("POST", f"/sweeps/{segment(sweep)}/extension", json=extension)
        return view

    def held_out(self, sweep: str) -> list[dict[str, Any]]:
        """Give each input's answer in a cross-validation. `show` has the mean and spread, as `cross_validation`.

        Args:
            sweep: The id or name of one that was started with `data.folds`.

        Returns:
            What `predict` gives, with the `truth`, the `fold` that held the input out, and that fold's `run`.

        Raises:
            ConflictError: If no fold has finished.
        """
        answers: list[dict[str, Any]] = self.call("GET", f"/sweeps/{segment(sweep)}/held-out")
        return answers

    def _steer(self, run: str, action: str) -> View:
        view: View = self._run_or_sweep("POST", run, f"/actions/{action}")
        return view

    def _run_or_sweep(self, method: str, name: str, route: str = "", json: Any = None) -> Any:
        try:
            return _with_floats(self.call(method, f"/runs/{segment(name)}{route}", json=json))
        except NotFoundError:
            return self.call(method, f"/sweeps/{segment(name)}{route}", json=json)


def values_of(secrets: Sequence[str]) -> dict[str, str]:
    names = [secrets] if isinstance(secrets, str) else secrets
    for name in names:
        require_secret(name, os.environ.get(name, ""))
        if name not in os.environ:
            raise StokerError(f"-e {name}: your environment has no such variable. Set it, and export it.")
    return {name: os.environ[name] for name in names}


def _with_floats(run: Any) -> Any:
    run["summary"] = {name: float(value) for name, value in run["summary"].items()}
    return run
