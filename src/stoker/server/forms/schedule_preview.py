"""The learning rate that a run will take, as far as that is known before it starts."""

from stoker.api.forms import SchedulePreview
from stoker.spec.run import Spec

_POINTS = 200
# Shown of a schedule that goes by epochs, after the first at a lower rate.
_FURTHER_EPOCHS = 5


def preview(asked: Spec, settled: Spec) -> SchedulePreview:
    """By the function that trains. What depends on a choice that the run has yet to make is left out, and not guessed.

    Args:
        asked: What the user gave.
        settled: The same with the defaults.
    """
    assert settled.schedule
    schedule, rate = settled.schedule, asked.optimizer.lr if asked.optimizer else None
    # How many epochs the run takes may be unknown, but not the rate in each.
    first_epochs = schedule.start + _FURTHER_EPOCHS if schedule.start and not asked.epochs else None
    left_out = {}
    if schedule.warmup and (first_epochs or (isinstance(schedule.warmup, str) and not asked.steps)):
        left_out["warmup"] = "The warm-up is not drawn, since its share of this depends on the size of the data."
    if schedule.min_lr and rate is None:
        left_out["min_lr"] = "The lowest rate is drawn once you give the learning rate."
    steps, epochs = (not first_epochs and asked.steps) or _POINTS, first_epochs or asked.epochs or 1
    drawn = schedule.model_copy(update=dict.fromkeys(left_out))
    factor = drawn.curve(steps, 1.0 if rate is None else rate)
    points = range(_POINTS)
    return {
        "percent": [100 * point / _POINTS for point in points],
        "factor": [factor(point * steps // _POINTS + 1, int(point * epochs / _POINTS) + 1) for point in points],
        "rate": rate,
        "first_epochs": first_epochs,
        "notes": list(left_out.values()),
    }
