"""Repeating, forking and comparing runs."""

from __future__ import annotations

import getpass
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.client.connection import segment
from stoker.client.runs import RunCalls, values_of
from stoker.runtime.checkpoints import split_checkpoint
from stoker.runtime.folders import new_id

if TYPE_CHECKING:
    from stoker.api.lineage import Fork, RunDiff
    from stoker.client.runs import Detail


class LineageCalls(RunCalls):
    def rerun(
        self,
        run: str,
        /,
        *,
        arguments: Sequence[str] = (),
        secrets: Sequence[str] = (),
        typed: Sequence[str] = (),
        **overrides: Any,
    ) -> Detail:
        """Queue a run again, with its own copy of the code and the same data, seed and settings. Return at once.

        Args:
            run: A run.
            arguments: For a command: words to add to it.
            secrets: As for `train`. Those of your own run go with it unasked.
            typed: As for `train`. A comma list makes a sweep.
            **overrides: Dotted keys of the spec to change.

        Returns:
            The queued run or sweep, as `show` gives it.

        Raises:
            ConflictError: If the run was started outside the queue, or its dataset is gone.

        Example:
            >>> client.rerun("baseline", seed=2)
        """
        request = self._changes(arguments, secrets, typed, overrides)
        queued: Detail = self.call("POST", f"/runs/{segment(run)}/rerun", json=request)
        return queued

    def fork(
        self,
        run: str,
        /,
        *,
        arguments: Sequence[str] = (),
        secrets: Sequence[str] = (),
        typed: Sequence[str] = (),
        **overrides: Any,
    ) -> Detail:
        """Queue a run that goes on from another's checkpoint, with the optimizer's state. Return at once.

        Args:
            run: A run, for its last checkpoint; `RUN@best`; or `RUN@STEP`.
            arguments: As for `rerun`.
            secrets: As for `rerun`.
            typed: As for `rerun`.
            **overrides: Dotted keys of the spec to change. `epochs` and `steps` count from the parent's start.

        Returns:
            The queued run or sweep, as `show` gives it.

        Raises:
            NotFoundError: If there is no such checkpoint.
            StokerError: For a change that the checkpoint cannot take, such as another network.

        Example:
            >>> client.fork("baseline@last", epochs=20, **{"optimizer.lr": 1e-4})
        """
        name, which = split_checkpoint(run)
        request = {**self._changes(arguments, secrets, typed, overrides), "checkpoint": which or "last"}
        queued: Detail = self.call("POST", f"/runs/{segment(name)}/fork", json=request)
        return queued

    def diff(self, first: str, second: str) -> RunDiff:
        """Compare two runs.

        Args:
            first: A run.
            second: Another.

        Returns:
            What differs. `settings`, `packages` and `environment` give each name's two values, and `code` each file's
            `path`, `change` and `patch`.
        """
        found: RunDiff = self.call("GET", f"/runs/{segment(first)}/diff/{segment(self.show(second)['id'])}")
        return found

    def _changes(
        self, arguments: Sequence[str], secrets: Sequence[str], typed: Sequence[str], overrides: Mapping[str, Any]
    ) -> Fork:
        request: Fork = {"id": new_id(), "user": getpass.getuser(), "arguments": list(arguments)}
        request["secrets"] = values_of(secrets)
        if not (typed or overrides):
            return request
        # Loaded here, so that commands which read no spec start quickly.
        from stoker.client.placement import Placer
        from stoker.client.specs import absolute_paths
        from stoker.spec.changes import as_search
        from stoker.spec.text import parse_overrides, spellings

        # Code is named within the run's own copy.
        given = {
            key: value if ".py:" in str(value) else absolute_paths(key, value, Path.cwd())
            for key, value in (parse_overrides(typed) | dict(overrides)).items()
        }
        return {**request, "overrides": Placer(self).overrides(as_search(given)), "spellings": spellings("", typed)}
