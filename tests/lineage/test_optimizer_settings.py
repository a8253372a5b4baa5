"""What a forked script's own optimizer has, once it has loaded its parent's."""

from copy import deepcopy

import pytest
import torch
from torch.optim import lr_scheduler

from stoker.launch.site.stoker_fork import FORK, keeping_base_rates, keeping_settings
from stoker.server.lineage.forks import new_numbers

SCHEDULES = {
    "constant": lambda optimizer, _: lr_scheduler.ReduceLROnPlateau(optimizer),
    "lambda": lambda optimizer, _: lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step)),
    "step": lambda optimizer, _: lr_scheduler.StepLR(optimizer, 2),
    "cosine": lambda optimizer, _: lr_scheduler.CosineAnnealingLR(optimizer, 10),
    "one cycle": lambda optimizer, rate: lr_scheduler.OneCycleLR(optimizer, rate, 10),
}


def built(schedule, rate, decay):
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)], rate, weight_decay=decay)
    return optimizer, SCHEDULES[schedule](optimizer, rate)


def rates(optimizer, scheduler, steps):
    found = []
    for _ in range(steps):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        if not isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            scheduler.step()
    return found


def load(fork, parent):
    for keeping, own, saved in zip((keeping_settings, keeping_base_rates), fork, parent, strict=True):
        keeping(type(own).load_state_dict)(own, deepcopy(saved.state_dict()))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_new_settings_take_effect_at_the_same_place_in_the_schedule(schedule, monkeypatch):
    monkeypatch.setenv(FORK, "5e-1 0.2")
    parent, fork = built(schedule, 0.1, 0.0), built(schedule, 0.5, 0.2)
    rates(*parent, 3)
    load(fork, parent)
    assert rates(*fork, 4) == pytest.approx(rates(*built(schedule, 0.5, 0.2), 7)[3:])
    assert fork[0].param_groups[0]["weight_decay"] == 0.2


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_what_the_parent_has_moved_stays_if_only_the_length_is_new(schedule, monkeypatch):
    numbers = new_numbers({"command": "train --lr 0.1 -n 10"}, {"command": "train --lr 0.1 -n 10 -n 20"})
    monkeypatch.setenv(FORK, " ".join(numbers))
    parent, fork = built(schedule, 0.1, 0.0), built(schedule, 0.1, 0.0)
    rates(*parent, 3)
    parent[0].param_groups[0]["lr"] /= 10
    load(fork, parent)
    assert rates(*fork, 4) == rates(*parent, 4)
