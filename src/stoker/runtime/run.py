"""The one object between a training program and Stoker. It only writes files, so it needs no server."""

from __future__ import annotations

import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any

from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Flag, new_id
from stoker.runtime.images import encode_image
from stoker.runtime.limits import MAX_TEXT_LENGTH, require_short
from stoker.runtime.media import BINS, encode_histogram, encode_table
from stoker.runtime.params import SEED, merged, note_read
from stoker.runtime.recording import STOPS, Recording
from stoker.runtime.redaction import masked
from stoker.runtime.values import flatten, to_step


class Run(Recording):
    """A training program's connection to Stoker, made by `stoker.init`. It only writes files, so it needs no server.

    Of a run's processes, the first to call `init` records (rank 0, where `RANK` is set). The others only read.

    Attributes:
        id: The run's id.
        step: The last step that was logged or restored.
        rank: Which of the run's processes this is, from 0.
        output: A folder for results, also named by `$STOKER_OUTPUT`.
        restored: The folder of the newest whole checkpoint, or None on a fresh start.
        warm_start: The folder of the checkpoint that `model: run:ID` named, or None.
    """

    @cached_property
    def params(self) -> dict[str, Any]:
        """The spec's params over the defaults given to `stoker.init`. One that is never read is marked as unused."""
        return self.watched(merged(self.defaults, self.record.spec.get("params", {})))

    @cached_property
    def seed(self) -> int:
        """The spec's seed. Stoker seeds its own loop with it, but not your program."""
        note_read(self.host.run, SEED)
        return int(self.record.spec["seed"])

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """Record numbers. It does not wait for the disk, but reading a GPU tensor waits for the GPU.

        Args:
            values: Numbers by name. Nested values become `a/b`, and arrays of up to 1,000 values `a/0`, `a/1`.
            step: A whole number from 0 up. By default, one more than the last.

        Raises:
            StokerError: If a value is no number, the step is not valid, or the run is closed.

        Example:
            >>> run.log({"val": {"loss": 0.31, "accuracy": 0.9}}, step=500)
        """
        flat = flatten(values)
        self.step = self.step + 1 if step is None else to_step(step)
        if self._best and self._best.get("metric") in flat:
            self._last_scored = (self.step, flat[self._best["metric"]])
        self.points(flat, self.step)

    def log_image(self, name: str, image: Any, step: int | None = None) -> None:
        """Record an image, which the web UI shows by name and step.

        Args:
            name: What the image is called.
            image: A Pillow image, a Matplotlib figure, a PNG or JPEG file, or an array or tensor shaped HxW, HxWxC or
                CxHxW, with integers up to 255 or floats up to 1.
            step: By default, the last that was logged.

        Raises:
            StokerError: If `image` has another shape or format.
        """
        if not self._journal:
            return
        require_short(str(name))
        data, suffix = encode_image(image)
        if self._allowance.takes_image(len(data)):
            path = self.attempt.images / f"{new_id()}{suffix}"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
            self.event("image", name=str(name), step=self.step if step is None else to_step(step), file=path.name)

    def log_text(self, name: str, text: str, step: int | None = None) -> None:
        """Record a text, such as a model's answer, which the web UI shows by name and step.

        Args:
            name: What the text is called.
            text: Its first 10,000 characters are kept.
            step: By default, the last that was logged.
        """
        self._log_media("text", name, step, {"text": masked(str(text))[:MAX_TEXT_LENGTH]})

    def log_table(self, name: str, rows: Any, step: int | None = None, *, columns: Iterable[Any] | None = None) -> None:
        """Record a table, such as predictions beside their labels, which the web UI shows by name and step.

        Args:
            name: What the table is called.
            rows: A list of dicts or of lists, a dict of lists, or a pandas DataFrame. The first 1,000 rows or 1 MB are
                kept. A cell that is no finite number is kept as text.
            step: By default, the last that was logged.
            columns: The names for rows that are lists. Of any other table, the columns to keep.

        Raises:
            StokerError: If the rows differ in length, or there are over 100 columns.

        Example:
            >>> run.log_table("errors", [{"text": "not bad", "label": "good", "score": 0.31}])
        """
        if self._journal:
            self._log_media("table", name, step, encode_table(rows, columns))

    def log_histogram(self, name: str, values: Any, step: int | None = None, *, bins: int = BINS) -> None:
        """Record how values are distributed, which the web UI shows by name and step.

        Args:
            name: What the histogram is called.
            values: A list of numbers, or an array or tensor of any shape. NaN and infinities are left out.
            step: By default, the last that was logged.
            bins: How many equal bins lie between the lowest and the highest value, up to 512.

        Raises:
            StokerError: If a value is no number.

        Example:
            >>> run.log_histogram("weights/head", model.head.weight)
        """
        if self._journal:
            self._log_media("histogram", name, step, encode_histogram(values, bins))

    def _log_media(self, kind: str, name: str, step: int | None, content: Mapping[str, Any]) -> None:
        require_short(str(name))
        if self._journal and self._allowance.takes_media(kind, content):
            self.event(kind, name=str(name), step=self.step if step is None else to_step(step), **content)

    def should_stop(self, *, together: bool = False) -> bool:
        """Ask whether to stop. Call it at each step; once it is true, save a checkpoint and exit with status 0.

        Args:
            together: Turn true at the same call on every rank. All of them must then call it equally often.

        Returns:
            True after a pause, a preemption or a cancel.
        """
        if self._is_fork:
            self._stop_requested = self.host.has(*STOPS)
        stop = self._vote.is_time() if together and self._vote else self._stop_requested or self._acknowledged
        if not self._listening:
            self._listening = True
            self._raise_flag(Flag.LISTENING)
        if stop and not self._acknowledged:
            self._acknowledged = True
            self._raise_flag(Flag.ACKNOWLEDGED)
        self._progressed = True
        return stop

    @contextmanager
    def checkpoint(self, step: int) -> Iterator[Path]:
        """Save a checkpoint. It appears whole, and only when the block ends without an error.

        Log a step before you save it: a resume forgets what was logged after the checkpoint. If the spec's
        `best.metric` was logged for this step, the checkpoint competes for best.

        Args:
            step: The step that a resumed run goes on from.

        Yields:
            An empty folder to save into. After a resume, `restored` is that folder.

        Raises:
            StokerError: If a process other than the one that records writes into the folder.

        Example:
            >>> with run.checkpoint(step) as folder:
            ...     torch.save(model.state_dict(), folder / "model.pt")
        """
        step = to_step(step)
        scratch = self.checkpoints.scratch() if self._journal else Path(tempfile.mkdtemp())
        with self.writing(scratch):
            yield scratch
            # Forked ranks may all enter the block, and leave the saving to one.
            if self._journal and (not self._is_fork or any(scratch.iterdir())):
                scored_step, score = self._last_scored or (None, math.nan)
                cost = as_cost(score, self._best.get("goal")) if scored_step == step else None
                self.commit(scratch, self.mark(step, cost))
            elif any(scratch.iterdir()):
                raise StokerError("Only the process that records (rank 0) can save a checkpoint. Save from that one.")

    @contextmanager
    def phase(self, name: str, number: int | None = None) -> Iterator[None]:
        """Name a stretch of the run, which gets hardware figures of its own.

        Args:
            name: Such as "epoch" or "validation".
            number: Tells stretches of the same name apart.

        Example:
            >>> with run.phase("epoch", 3):
            ...     train_one_epoch()
        """
        name, number = str(name), None if number is None else to_step(number)
        require_short(name)
        if not self._allowance.takes_phase():
            yield
            return
        outer, first, began = self._phase, self.step + 1, time.time()
        self._enter_phase("training" if name == "epoch" else name)
        try:
            yield
            self.event("span", name=name, number=number, first_step=min(first, self.step), step=self.step, began=began)
        finally:
            self._enter_phase(outer)

    def __enter__(self) -> Run:
        self.blocks += 1
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.blocks -= 1
        if not self.blocks:
            self.close(error)

    def close(self, error: BaseException | None = None) -> None:
        """Write what is left and end the recording, as the end of a `with` block does. A second call does nothing.

        Args:
            error: What ended the training, if it failed. Its message is recorded.
        """
        self._close(error)


def as_cost(score: float, goal: str | None) -> float | None:
    """A score turned so that less is better. NaN and infinities are never best."""
    if not math.isfinite(score):
        return None
    return -score if goal == "max" else score
