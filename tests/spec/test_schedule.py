import math

import pytest

from stoker.spec.base import SpecError
from stoker.spec.defaults import with_defaults
from stoker.spec.run import Spec
from stoker.spec.schedule import ScheduleSpec


# Of 200 updates, update 101 is at 50% and update 181 at 90%.
@pytest.mark.parametrize(
    ("schedule", "step", "epoch", "factor"),
    [
        ("fixed", 181, 9, 1),
        ("step", 66, 1, 1),
        ("step", 67, 1, 0.1),
        ("step", 200, 1, 0.001),
        ({"name": "step", "every": 50, "gamma": 0.5}, 101, 1, 0.5),
        ("multistep", 100, 1, 1),
        ("multistep", 101, 1, 0.5),
        ("multistep", 181, 1, 0.25),
        ("exp", 101, 1, 0.95**50),
        ("inv", 101, 1, 1 / math.sqrt(6)),
        ("poly", 101, 1, 0.125),
        ("sigmoid", 101, 1, 0.5),
        ({"name": "sigmoid", "at": 80}, 181, 1, 1 / (1 + math.e)),
        ("linear", 181, 1, 0.1),
        ("cosine", 1, 1, 1),
        ("cosine", 101, 1, 0.5),
        ("halving", 1, 5, 1),
        ("halving", 1, 6, 0.5),
        ({"name": "halving", "start": 2}, 1, 4, 0.125),
        ({"warmup": 10}, 1, 1, 0.05),
        ({"warmup": 10}, 20, 1, 1),
        ({"name": "linear", "warmup": 10}, 11, 1, 0.55 * 0.95),
        ({"warmup": "10%"}, 1, 1, 0.05),
        ({"warmup": "40 steps"}, 10, 1, 0.25),
        ({"warmup": "40 steps"}, 41, 1, 1),
        ({"warmup": "0 steps"}, 1, 1, 1),
        ({"name": "cosine", "min_lr": 0.05}, 1, 1, 1),
        ({"name": "cosine", "min_lr": 0.05}, 101, 1, 0.55),
        ({"name": "linear", "min_lr": 0.05, "warmup": "100 steps"}, 1, 1, 0.01),
        ({"name": "step", "min_lr": 0.02}, 67, 1, 0.1),
        ({"name": "step", "min_lr": 0.02}, 200, 1, 0.04),
    ],
)
def test_the_rate_follows_the_formula(schedule, step, epoch, factor):
    assert ScheduleSpec.parse(schedule).curve(200, 0.5)(step, epoch) == pytest.approx(factor, rel=1e-12)


def test_a_steep_sigmoid_does_not_overflow():
    assert ScheduleSpec.parse({"name": "sigmoid", "gamma": 1000}).curve(10)(10, 1) == pytest.approx(0)


def test_a_warm_up_in_steps_needs_no_length():
    schedule = ScheduleSpec.parse({"warmup": "4steps"})
    assert not schedule.needs_length
    assert [schedule.curve(None)(step, 1) for step in (1, 4, 5)] == [0.25, 1, 1]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"warmup": 500}, "such as '500 steps', but found 500"),
        ({"warmup": True}, "expected a percent"),
        ({"warmup": "1.5 steps"}, "expected a percent"),
        ({"warmup_steps": 10}, "schedule.warmup='500 steps'"),
        ({"min_lr": 0.01}, "no effect on a fixed rate"),
        ({"name": "cosine", "min_lr": 0.6}, "0.6 is above the learning rate, 0.5"),
    ],
)
def test_a_schedule_that_cannot_be_followed_is_refused(schedule, message):
    with pytest.raises(SpecError, match=message):
        ScheduleSpec.parse(schedule).curve(200, 0.5)


def test_errors_name_the_whole_key():
    with pytest.raises(SpecError, match=r"^schedule\.min_lr: has no effect"):
        with_defaults(Spec.parse({"trial": "a.py:B", "schedule": {"min_lr": 1e-5}}))
    with pytest.raises(SpecError, match=r"schedule\.warmup='500 steps'"):
        Spec.parse({"trial": "a.py:B", "warmup_steps": 500})
