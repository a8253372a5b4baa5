import copy

import pytest
import torch
from torch import nn, optim

from stoker.training import fused_step

OPTIMIZERS = {
    "sgd": (optim.SGD, {}),
    "momentum": (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    "nesterov": (optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True}),
    "adam": (optim.Adam, {"weight_decay": 0.1, "betas": (0.5, 0.9), "eps": 1e-3}),
    "adamw": (optim.AdamW, {"weight_decay": 0.1}),
    "amsgrad": (optim.AdamW, {"amsgrad": True}),
}


def train(model, kind, options, clear, step):
    groups = [{"params": model[0].parameters(), "lr": 0.1}, {"params": model[1:].parameters()}]
    optimizer = kind(groups, lr=0.01, fused=True, **options)
    for number, inputs in enumerate(torch.linspace(-1, 1, 120).view(6, 5, 4)):
        clear(optimizer)
        # In one step, the first group has no gradients.
        hidden = model[0](inputs)
        model[1:](hidden.detach() if number == 3 else hidden).square().mean().backward()
        step(optimizer)
    return model.state_dict(), optimizer.state_dict()["state"]


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_weights_and_state_have_the_bits_that_the_optimizers_own_step_gives(kind, options):
    model = nn.Sequential(nn.Linear(4, 37), nn.Tanh(), nn.Linear(37, 2))
    theirs = train(copy.deepcopy(model), kind, options, kind.zero_grad, lambda optimizer: optimizer.step())
    ours = train(model, kind, options, fused_step.clear_gradients, fused_step.step_on_cpu)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_hooks_and_subclasses_see_every_step():
    seen, weight = [], nn.Parameter(torch.ones(2))

    class Own(optim.AdamW):
        def step(self):
            seen.append("own")
            super().step()

    hooked = optim.AdamW([weight], fused=True)
    hooked.register_step_post_hook(lambda *_: seen.append("hook"))
    weight.sum().backward()
    for optimizer in 3 * [hooked, Own([weight], fused=True)]:
        fused_step.step_on_cpu(optimizer)
    assert seen == 3 * ["hook", "own"]
