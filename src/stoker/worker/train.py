"""From a run's spec to a loop that is ready to train."""

from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.spec.run import Spec
from stoker.training.assembly import assemble
from stoker.training.loop import Loop
from stoker.training.trial import Trial
from stoker.training.user_code import load_object


def prepare_loop(run: Run) -> Loop:
    spec = Spec.parse(run.record.spec)
    parts = assemble(_trial_class(spec, run), spec, run)
    loop: Loop = parts.trial.strategy.own_loop(parts) or Loop(parts)
    return loop


def _trial_class(spec: Spec, run: Run) -> type[Trial]:
    if spec.trial is None:
        from stoker.datasets.earlier_runs import settle_splits
        from stoker.models.families import family_of_run

        notes = settle_splits(run.attempt.run)
        for note in () if run.restored else notes:
            run.notice(note)
        return family_of_run(run.attempt.run).trial_class(run.attempt.run)
    found = load_object(spec.trial)
    if not (isinstance(found, type) and issubclass(found, Trial)):
        raise StokerError(
            f"trial: {spec.trial} is not a subclass of stoker.Trial. Declare it as `class X(stoker.Trial)`."
        )
    return found
