"""What makes a trained model quick changes none of its answers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from stoker.models.kernels import OneDnn
from stoker.models.vision import quick_network
from stoker.models.vision.evaluation import evaluate_dataset
from stoker.runtime.files import read_json

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This build has no oneDNN.")


@needs_onednn
@pytest.mark.parametrize("bias", [True, False])
def test_quick_kernels_give_the_usual_results_and_gradients(bias):
    layer, inputs = nn.Linear(256, 128, bias), torch.randn(3, 50, 512)
    for given in (inputs[..., ::2], inputs[..., :256].transpose(0, 1), inputs[0, 0, :256], inputs[:0, :, :256]):
        with torch.no_grad(), OneDnn():
            quick = layer(given)
        torch.testing.assert_close(quick, layer(given))
    with OneDnn():
        layer(inputs[..., :256]).sum().backward()
        with torch.no_grad(), torch.autocast("cpu"):
            assert layer(inputs[..., :256]).dtype == torch.bfloat16
    assert layer.weight.grad.any()


@needs_onednn
@pytest.mark.parametrize(
    "options",
    [{}, {"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"scale": 0.5}, {"attn_mask": torch.eye(130) > 0}],
)
def test_quick_attention_gives_the_usual_results(options):
    given = torch.randn(5, 130, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind()
    with torch.no_grad(), OneDnn():
        quick = nn.functional.scaled_dot_product_attention(*given, **options)
    torch.testing.assert_close(quick, nn.functional.scaled_dot_product_attention(*given, **options))


def test_a_transformer_answers_as_timms_own_in_any_batch(studio, shapes):
    import timm

    run = studio.train(shapes, model={"name": "test_vit", "weights": "none"}, steps=2, batch_size=8).run.id
    trained, plain = studio.trained(run, "last"), timm.create_model("test_vit", num_classes=3).eval()
    plain.load_state_dict(studio.weights(run))
    pixels = np.array(studio.dataset(shapes).split("test").images)
    with torch.no_grad():
        expected = plain(trained.inputs(pixels))
    assert expected.std(0).min() > 1e-3
    torch.testing.assert_close(trained.outputs(pixels), expected)
    torch.testing.assert_close(torch.cat([trained.outputs(each[None]) for each in pixels]), expected)


@needs_onednn
@pytest.mark.parametrize(
    ("name", "options"),
    [("test_vit", {}), ("test_vit2", {}), ("test_vit", {"act_layer": "gelu_tanh"}), ("test_convnext", {})],
)
def test_a_quick_network_answers_as_its_original_which_stays_as_it_was(monkeypatch, name, options):
    import timm

    monkeypatch.setattr(quick_network, "suits_onednn", lambda _: True)
    network, images = timm.create_model(name, **options).eval().requires_grad_(False), torch.randn(3, 3, 160, 160)
    for parameter in network.parameters():
        parameter += torch.randn_like(parameter) / 8
    expected, quick = network(images), quick_network.quick_network(network, torch.device("cpu"))
    for count in (2, 3, 1):
        torch.testing.assert_close(quick(images[:count]), expected[:count], rtol=0, atol=3e-5)
    assert torch.equal(network(images), expected)


def test_a_run_keeps_what_evaluating_its_test_gives(studio, shapes, learned):
    kept = read_json(studio.home.run(learned.run.id).final_evaluation)["evaluation"]
    again = evaluate_dataset(studio.trained(learned.run.id), studio.dataset(shapes), None, lambda *_: None)
    assert kept.keys() == {*again, "step", "dataset", "label_errors"}
    assert (kept["verdict"], kept["confusion"]) == (again["verdict"], again["confusion"])
    assert [block["kind"] for block in kept["blocks"][:-1]] == [block["kind"] for block in again["blocks"]]


def test_timm_is_imported_without_the_compiler():
    script = """
import sys, torch
from stoker.models.vision.imports import import_quickly
disable, timm = torch.compiler.disable, import_quickly("timm")
assert timm.is_model("resnet18") and "torch._dynamo" not in sys.modules and torch.compiler.disable is disable
assert timm.models._hub.HfApi().endpoint
assert timm.create_model("test_vit", num_classes=2)(torch.zeros(1, 3, 160, 160)).shape == (1, 2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
