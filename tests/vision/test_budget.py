"""A budget becomes a model and a number of steps."""

import pytest
import torch

from stoker.models.vision import recipes
from stoker.spec.base import SpecError
from stoker.spec.model import ModelSpec
from stoker.spec.run import Spec
from stoker.spec.text import apply_overrides


def test_more_time_buys_more_steps_and_a_resume_keeps_them(studio, shapes, monkeypatch):
    short = studio.train(shapes, budget="0.1 seconds")
    studio.attempt(run := studio.submit(shapes, budget="0.2 seconds"), pause_at=2)
    monkeypatch.setattr("stoker.models.budget._SHARE_OF_STEPS", 0.01)
    long = studio.attempt(run)
    assert long.step == long.trial.spec.steps and 2 * short.step <= long.step <= 2 * short.step + 1


def test_less_time_buys_a_cheaper_network():
    def chosen(seconds):
        return recipes.choose_model(ModelSpec(), recipes.Workload(224, 5000, torch.device("cpu"), budget=seconds)).name

    names = list(dict.fromkeys(chosen(1.2**power) for power in range(50)))
    assert names == ["convnet", recipes.SMALL_BACKBONE, recipes.BACKBONE] and chosen(None) == recipes.BACKBONE


def test_it_is_one_of_three_ways_to_give_a_length():
    assert apply_overrides({"epochs": 3}, {"budget": "1 minute"}) == {"budget": "1 minute"}
    assert apply_overrides({"budget": "1 minute"}, {"steps": 3}) == {"steps": 3}
    with pytest.raises(SpecError, match="time_limit"):
        Spec.parse({"trial": "a.py:B", "budget": "1 minute"})
