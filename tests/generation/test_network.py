"""The fast way through a model gives the loss and the gradients of the plain one."""

import copy

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from torch.utils._pytree import tree_leaves

from stoker.models.generation import loss as loss_module
from stoker.models.generation.lora import SCALE, Adapter, linear_layers
from stoker.models.generation.network import Network
from stoker.models.generation.packing import Example, packed
from tests.generation.tiny import ARCHITECTURES, make_model


def examples(*lengths, shared=5):
    """They begin alike. Where there are three, the last is the beginning of the first."""
    rng = np.random.default_rng(0)
    start = rng.integers(4, 400, shared)
    rows = [np.concatenate([start, rng.integers(1, 400, length - shared)]).astype(np.int32) for length in lengths]
    rows += [rows[0][:-2]] * (len(rows) == 3)
    return [Example(row, (np.arange(len(row)) % 3 > 0) | (np.arange(len(row)) == len(row) - 1)) for row in rows]


def plain_loss(model, batch):
    """Each example alone, through Transformers' own loss."""
    total = 0
    for tokens, learnt in batch:
        ids = torch.tensor(tokens)[None].long()
        total += model(input_ids=ids, labels=ids.where(torch.tensor(learnt), -100)).loss * learnt.sum()
    return total


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_gets_its_own_loss_and_gradients(architecture, monkeypatch):
    monkeypatch.setattr(loss_module, "_ROWS", 7)
    model = make_model(architecture).eval()
    reference, network = copy.deepcopy(model), Network(model)
    assert network.packs == (architecture not in ("lfm2", "bloom", "mamba"))
    assert network.chunks == (architecture != "gemma3_text")
    # The second is longer than a sliding window.
    for batch in (examples(12, 20, 9), examples(40, 8)):
        loss, _ = network.loss(network.collate(batch))
        loss.backward()
        (wanted := plain_loss(reference, batch)).backward()
        assert loss.item() == pytest.approx(wanted.item(), rel=1e-5)
    for (name, got), expected in zip(model.named_parameters(), reference.parameters(), strict=True):
        assert torch.allclose(got.grad, expected.grad, atol=1e-3 * expected.grad.abs().max() + 1e-5), name


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(("architecture", "recomputes"), [("llama", False), ("gpt2", False), ("qwen3", True)])
def test_the_adapter_learns_as_pefts_does(architecture, recomputes):
    model, batch = make_model(architecture), examples(12, 20, 9)
    names = linear_layers(model)
    peer = get_peft_model(copy.deepcopy(model), LoraConfig(r=4, lora_alpha=4 * SCALE, target_modules=names)).eval()
    network = Network(model)
    network.freeze()
    if recomputes:
        network.recompute()
    adapter = Adapter(model, names, 4)
    for factor in adapter.up.values():
        torch.nn.init.normal_(factor, std=0.1)
    set_peft_model_state_dict(peer, adapter.as_peft())
    adapter.attach(torch.float32)
    network.loss(network.collate(batch))[0].backward()
    plain_loss(peer, batch).backward()
    for factor in adapter.parameters():
        factor.data = factor.grad
    wanted = {name.replace(".default", ""): each.grad for name, each in peer.named_parameters() if each.requires_grad}
    torch.testing.assert_close(adapter.as_peft(), wanted, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "phi"])
def test_padding_to_few_shapes_changes_nothing(architecture):
    network, batch = Network(make_model(architecture)), examples(12, 20, 9)
    outcomes = []
    for coarse in (False, True):
        loss, _ = network.loss(network.collate(batch, coarse=coarse))
        outcomes.append((loss, torch.autograd.grad(loss, list(network.model.parameters()))))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)
    shapes = [
        [each.shape for each in tree_leaves(packed(examples(*lengths), coarse=True))]
        for lengths in ((12, 20), (15, 18))
    ]
    assert shapes[0] == shapes[1]


def test_bfloat16_is_packed_too_and_stays_close():
    exact, batch = make_model().eval(), examples(12, 20, 9)
    network = Network(copy.deepcopy(exact).bfloat16())
    network.freeze()
    assert network.packs
    assert network.loss(network.collate(batch))[0].item() == pytest.approx(plain_loss(exact, batch).item(), rel=0.005)


def test_a_shared_beginning_stands_once_and_short_examples_are_not_padded_to_a_long_one():
    batch = examples(250, *[12] * 8, shared=10)
    layout = packed(batch)
    assert layout.tokens.numel() < 250 + 8 + 16
    assert [tuple(rows.shape) for rows in layout.rows] == [(1, 256), (8, 16)]
    network = Network(model := make_model())
    loss = network.loss(layout)[0].item()
    assert loss == pytest.approx(plain_loss(network.as_loaded(), batch).item(), rel=1e-5)
    assert model.config._attn_implementation == "sdpa"


def test_in_bfloat16_a_change_below_the_last_digit_is_not_rounded_away():
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 512, bias=False, dtype=torch.bfloat16).requires_grad_(False)
    inputs = torch.rand(256, 64).bfloat16()
    adapter = Adapter(torch.nn.Sequential(layer), ["0"], 1)
    before = layer(inputs)
    with torch.no_grad():
        adapter.down["64x512"].fill_(1 / 32)
        adapter.up["64x512"].fill_(1e-4 / SCALE)
    adapter.attach(torch.bfloat16)
    assert (layer(inputs).double() - before).mean().item() == pytest.approx(1e-4, rel=0.05)
