"""Where a fork begins, and what it may change."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from stoker.runtime.checkpoints import Checkpoint, Checkpoints
from stoker.runtime.errors import NotFoundError
from stoker.runtime.folders import RunFolder
from stoker.runtime.provenance import Lineage
from stoker.server.runs.shared_saves import saves_in_place
from stoker.spec.base import SpecError
from stoker.spec.changes import SPACE
from stoker.spec.repeats import SAME_RESULT
from stoker.spec.run import Spec
from stoker.spec.sweep import member_spec, sample_points
from stoker.store.tables import RunRow

_IN_THE_CHECKPOINT = ("data", "model", "lora")
_OWN_STATE = ("deepspeed", "easgd")
_OF_THE_QUEUE = {*SAME_RESULT, "resources", "time_limit"}
_NUMBER = re.compile(r"(?<![\w.])\d*\.?\d+(?:e[-+]?\d+)?", re.IGNORECASE)


def starting_point(
    folder: RunFolder, run: RunRow, which: str, lineage: Lineage, earlier: Lineage | None
) -> tuple[list[Checkpoint], Lineage]:
    """The checkpoint, after the run's best if that came before it. `earlier` is the run's own lineage."""
    checkpoints = Checkpoints(folder.checkpoints)
    if run.kind == "command" and not checkpoints.listed():
        raise NotFoundError(
            f"Run {run.id} has no checkpoint. A command has them from run.checkpoint, or once `checkpoints` says "
            "where it saves by itself."
        )
    chosen, best = checkpoints.verified(which), checkpoints.best()
    start = [best, chosen] if best and best.path < chosen.path else [chosen]
    if lineage.has_changed("best.metric", "best.goal"):
        start = [replace(chosen, mark=replace(chosen.mark, cost=None))]
    step, epochs_done = chosen.mark.step, None
    if run.steps_per_epoch:
        is_shifted = earlier and earlier.step is not None and earlier.epochs_done is not None
        shift = earlier.batches_done(run.steps_per_epoch) - (earlier.step or 0) if earlier and is_shifted else 0
        epochs_done = (step + shift) / run.steps_per_epoch
    return start, replace(lineage, step=step, epochs_done=epochs_done)


def new_numbers(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Of two specs of a command. By these, a setting that the fork was given is told from one that it inherits."""
    old, new = (
        Counter(_NUMBER.findall(str([spec.get(key) for key in ("command", "params", "env", "search")])))
        for spec in (before, after)
    )
    return sorted(new - old)


def require_possible(
    folder: RunFolder, run: RunRow, spec: Spec, before: Spec, lineage: Lineage, given: Collection[str]
) -> None:
    """Refuse a change that the checkpoint cannot take, or that comes too late. `before` is the parent's settings."""
    if spec.command:
        if (place := saves_in_place(folder, spec)) and place == saves_in_place(folder, before):
            raise SpecError.at(
                "checkpoints",
                f"run {run.id} saves in {place}, where a fork would replace its files. "
                "Have the fork save elsewhere and say so in checkpoints=, or give share=null.",
            )
        return
    keys = [key.removeprefix(SPACE) for key in given]
    anew = f"For a new run from these weights, use model=run:{run.id}@{lineage.step}."
    for key in keys:
        if key.partition(".")[0] in _IN_THE_CHECKPOINT:
            raise SpecError.at(key, f"a fork goes on with the same network and data. {anew}")
        if key == "budget":
            raise SpecError.at(key, "a fork's length is given in epochs or steps.")
    bearing = [key for key in keys if key.partition(".")[0] not in _OF_THE_QUEUE]
    is_at_the_end = run.state == "finished" and not run.stopped_early and lineage.step == run.step
    if lineage.how == "fork" and is_at_the_end and not bearing:
        raise SpecError.at(
            "steps" if before.steps else "epochs",
            f"run {run.id} has finished, so a fork with no change would have nothing to train. Give more epochs or "
            f"steps in all, or repeat it with `stoker rerun {run.id}`.",
        )
    points = sample_points(spec.search) if spec.search else ()
    for each in [member_spec(spec.dump(), point) for point in points] or [spec]:
        for key, why in _misfits(each, before, keys):
            raise SpecError.at(key, f"{why}. {anew}")
        length = each if each.epochs or each.steps else before
        epochs_done = lineage.epochs_done or 0
        is_over = length.steps <= (lineage.step or 0) if length.steps else (length.epochs or 0) <= epochs_done + 1e-9
        if is_over and bearing:
            done = f"step {lineage.step:,}" + (f", after {epochs_done:g} epochs" if epochs_done else "")
            raise SpecError.at(
                next((key for key in bearing if key in ("epochs", "steps")), bearing[0]),
                f"the fork begins at {done}, so it would have nothing to train. Give more epochs or steps in all.",
            )


def _misfits(spec: Spec, before: Spec, keys: list[str]) -> Iterator[tuple[str, str]]:
    was = before.optimizer and before.optimizer.name
    if spec.optimizer and spec.optimizer.name not in (None, was):
        yield "optimizer.name", f"the checkpoint holds the state of {was}"
    if "ema" in keys and bool(spec.ema) != bool(before.ema):
        yield "ema", "a fork cannot turn the moving average on or off"
    now, then = (each.parallelism and each.parallelism.strategy for each in (spec, before))
    if now != then and (now in _OWN_STATE or then in _OWN_STATE):
        yield "parallel.strategy", "deepspeed and easgd save their state in a form of their own"
    if then == "easgd" and "batch_size" in keys:
        yield "batch_size", "easgd counts its place in batches, so a fork must keep their size"
