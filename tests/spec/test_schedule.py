import math

import pytest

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
    ],
)
def test_the_rate_follows_the_formula(schedule, step, epoch, factor):
    assert ScheduleSpec.parse(schedule).curve(200)(step, epoch) == pytest.approx(factor, rel=1e-12)


def test_a_steep_sigmoid_does_not_overflow():
    assert ScheduleSpec.parse({"name": "sigmoid", "gamma": 1000}).curve(10)(10, 1) == pytest.approx(0)
