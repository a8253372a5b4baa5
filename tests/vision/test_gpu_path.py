"""What the classifier does for a GPU's sake, as far as a CPU can show it."""

from dataclasses import replace

import pytest
import torch

from stoker.models.vision import networks, recipes
from stoker.models.vision.anatomy import Anatomy
from stoker.models.vision.augment import Augmenter
from stoker.models.vision.inputs import full_precision
from stoker.runtime.errors import StokerError
from stoker.spec.augment import AugmentSpec
from stoker.spec.run import Spec
from stoker.training import devices
from tests.training.helpers import records
from tests.vision.test_classifier import EVERY_CHANGE, same

# An epoch is four batches of 10 and a short one.
SETTINGS = {"epochs": 2, "batch_size": 10, "precision": "float32", "ema": 0.9}
RESNET = Anatomy(["fc"], ends_in_head=True, cost=4 * 10**9, depth=54, has_batch_norm=True)


@pytest.fixture(scope="module")
def plain(_studio, shapes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(shapes, **SETTINGS)


@pytest.fixture
def compile_with(monkeypatch):
    """The real tracer and guards, with the test's back end in place of the slow one."""
    real = torch.compile
    yield lambda backend: monkeypatch.setattr(
        torch, "compile", lambda model, mode, **rest: real(model, backend=backend, **rest)
    )
    torch.compiler.reset()


@pytest.mark.parametrize(("room", "workers", "is_held"), [(10**6, 0, True), (1000, 0, False), (10**6, 1, False)])
def test_data_stays_on_the_device_if_it_fits_and_nothing_changes(
    studio, shapes, plain, monkeypatch, room, workers, is_held
):
    monkeypatch.setattr(recipes, "room_for_data", lambda *_: room)
    monkeypatch.setattr("stoker.models.vision.samples._UPLOAD_BYTES", 5000)
    loop = studio.train(shapes, **SETTINGS, loader_workers=workers)
    assert {samples.held is not None for samples in loop.trial.sets.values()} == {is_held}
    assert loop.scores == plain.scores
    assert same(studio.weights(loop.run.id), studio.weights(plain.run.id))


def test_whole_batches_run_compiled_and_rehearsing_leaves_no_trace(studio, shapes, plain, compile_with):
    graphs, calls = [], []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *inputs: calls.append(1) or graph(*inputs)

    compile_with(backend)
    loop = studio.train(shapes, **SETTINGS, compile=True)
    assert (loop.step, len(graphs), len(calls)) == (10, 1, 3 + 8)
    assert same(studio.weights(loop.run.id), studio.weights(plain.run.id))


@pytest.mark.parametrize("when", ["compiling", "going backward"])
def test_a_failure_to_compile_is_told_and_costs_nothing(studio, shapes, plain, compile_with, when):
    def fail(*_):
        raise RuntimeError("no compiler")

    def backend(graph, _):
        def run(*inputs):
            outputs = graph(*inputs)
            outputs[0].register_hook(fail)
            return outputs

        return run

    compile_with(fail if when == "compiling" else backend)
    loop = studio.train(shapes, **SETTINGS, compile=True)
    (notice,) = records(loop.run.id, "notice")
    assert "Compiling failed" in notice["message"] and "no compiler" in notice["message"]
    assert same(studio.weights(loop.run.id), studio.weights(plain.run.id))


def test_compiling_is_never_called_exact(studio, shapes, compile_with):
    with pytest.raises(StokerError, match="compile: compiled kernels may vary"):
        Spec.parse({"data": "x", "compile": True, "deterministic": True})
    compile_with("eager")
    studio.attempt(run := studio.submit(shapes, steps=2, compile=True), pause_at=1)
    studio.attempt(run)
    assert [record["because"] for record in records(run, "resumed")] == ["compiled kernels may vary"]


@pytest.mark.parametrize(
    ("asked", "gigabytes", "compiles", "workers"),
    [
        ({"epochs": 1}, 1, False, 0),
        ({"epochs": 100}, 10, True, 2),
        ({"steps": 10**5, "resources": {"gpu_memory": "4GB"}}, 1, True, 2),
        ({"epochs": 100, "deterministic": True}, 1, False, 0),
        ({"epochs": 100, "resources": {"gpus": 2}}, 1, False, 0),
    ],
)
def test_choices_for_a_gpu_go_by_the_runs_length_and_the_datas_size(monkeypatch, asked, gigabytes, compiles, workers):
    monkeypatch.setattr(devices, "total_memory", lambda _: 24 * 2**30)
    task = recipes.Workload(224, 50_000, torch.device("cuda"), gigabytes * 10**9, (8, 6))
    chosen = recipes.recipe(Spec.parse({"data": "x", **asked}), task, "tune", RESNET)
    assert (chosen["compile"], chosen["loader_workers"], chosen["precision"]) == (compiles, workers, "bfloat16")


@pytest.mark.parametrize(
    ("asked", "images", "batch_size"),
    [
        ({"resources": {"gpus": 2}}, 50_000, 64),
        ({"resources": {"gpus": 8}}, 50_000, 256),
        ({"resources": {"gpus": 8}}, 800, 100),
        ({"resources": {"gpus": 8}, "parallel": "easgd"}, 50_000, 64),
        ({"resources": {"gpus": 8}, "batch_size": 16}, 50_000, 16),
    ],
)
def test_the_default_batch_leaves_each_gpu_enough_samples(monkeypatch, asked, images, batch_size):
    monkeypatch.setattr(devices, "total_memory", lambda _: 24 * 2**30)
    task = recipes.Workload(224, images, torch.device("cuda"), 0, (8, 6))
    assert recipes.recipe(Spec.parse({"data": "x", **asked}), task, "tune", RESNET)["batch_size"] == batch_size


def test_a_network_may_set_cudnns_flags_while_it_is_scored():
    cudnn = torch.backends.cudnn
    with full_precision(torch.device("cpu")):
        with cudnn.flags(enabled=False):
            pass
        assert not cudnn.allow_tf32 and cudnn.conv.fp32_precision != "tf32"
    assert cudnn.allow_tf32 and cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == "tf32"


def test_alexnet_at_its_usual_size_has_no_pooling_without_a_deterministic_form():
    with torch.device("meta"):
        model = networks.BUILT_IN["alexnet"](None, 3)
        assert model.avgpool(maps := model.features(torch.empty(1, 3, 224, 224))) is maps
        assert model(torch.empty(1, 3, 96, 96)).shape == (1, 3)


def test_graphs_are_for_steps_that_the_gpu_finishes_sooner_than_the_host():
    assert not recipes.waits_for_launches(RESNET, 64)
    assert recipes.waits_for_launches(replace(RESNET, cost=10**8), 64)


def test_augmentation_reads_nothing_back_from_the_device():
    # A tensor on this device has no values, so any read fails.
    device, seeds = torch.device("meta"), torch.arange(4)
    augmenter = Augmenter(AugmentSpec.parse(EVERY_CHANGE), device)
    changes = augmenter.draw(seeds, 8)
    images, shares = augmenter.apply(torch.empty(4, 3, 8, 8, device=device), changes), changes.shares
    assert (images.shape, images.device, shares.device) == ((4, 3, 8, 8), device, device)
