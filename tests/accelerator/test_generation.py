import pytest
import torch
from transformers import GenerationMixin

from stoker.models.generation import evaluation, family
from stoker.models.generation.network import Network
from stoker.models.generation.reporter import Reporter
from stoker.runtime.errors import StokerError
from tests.accelerator.simulated import DEVICE
from tests.generation.conftest import _workshop, base, colours, workshop  # noqa: F401
from tests.generation.tiny import chat, write_rows

SETTINGS = {"steps": 4, "batch_size": 4, "validate_every": "never", "precision": "float32"}


@pytest.fixture(autouse=True)
def short_answers(monkeypatch):
    # Each token is a pass through the simulated device, and a model of four steps never ends its answer.
    monkeypatch.setattr(evaluation, "_SHOWN_TOKENS", 3)


@pytest.fixture
def few(tmp_path):
    rows = [chat(f"sky {number}", "blue " * (1 + number % 3)) for number in range(20)]
    return write_rows(tmp_path / "few.jsonl", rows)


def test_it_trains_resumes_and_answers_as_on_the_cpu(workshop, base, few, on_cpu):  # noqa: F811
    workshop.attempt(run := workshop.submit(few, model=base(), **SETTINGS), pause_at=2)
    loop = workshop.attempt(run)
    assert loop.trial.network.packs and loop.trial.network.device == DEVICE
    with on_cpu():
        plain = workshop.train(few, model=base(), **SETTINGS)
    assert loop.scores == pytest.approx(plain.scores, rel=1e-3)
    assert workshop.tested(run) == pytest.approx(workshop.tested(plain.run.id), rel=1e-3)
    there = family.open_model(workshop.home.run(run).checkpoints, "last", DEVICE)
    assert there.write(["sky"], most_tokens=3) == workshop.trained(run).write(["sky"], most_tokens=3)
    request = {"dataset": loop.run.record.dataset, "split": "val"}
    scored = family.evaluate(there, loop.run, request, lambda *_: None)
    assert scored["loss"] == pytest.approx(workshop.evaluate(run, split="val")["loss"], rel=1e-4)


@pytest.mark.parametrize(
    "settings", [{"precision": "bfloat16", "accumulate": 2}, {"precision": "float16"}, {"lora": 0}]
)
def test_an_ordinary_step_reads_nothing_back(workshop, base, few, gpu, monkeypatch, settings):  # noqa: F811
    waits = {}

    def note(callback, trial, step):
        waits[step], gpu.waits = gpu.waits, []

    monkeypatch.setattr(Reporter, "on_step", note)
    workshop.train(few, model=base(), **SETTINGS | settings)
    assert [waits[step] for step in (2, 3, 4)] == [[]] * 3


def limit_memory(monkeypatch, plain, recomputed):
    """To so many tokens in a training step, without activation checkpointing and with it."""
    real = Network.loss

    def loss(network, batch):
        if torch.is_grad_enabled() and batch.tokens.numel() > (recomputed if network.recomputes else plain):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(network, batch)

    monkeypatch.setattr(Network, "loss", loss)


def test_lack_of_memory_is_met_by_micro_batches_then_by_checkpointing(workshop, base, few, monkeypatch):  # noqa: F811
    settings = SETTINGS | {"model": base(), "steps": 2, "optimizer": {"name": "sgd", "lr": 0.1}}
    roomy = workshop.train(few, **settings).run.id
    limit_memory(monkeypatch, 8, 32)
    workshop.attempt(run := workshop.submit(few, **settings), pause_at=1)
    workshop.attempt(run)
    *cuts, checkpointing = workshop.notices(run).splitlines()
    assert "accumulate=2" in cuts[0] and "accumulate=4" in cuts[1] and len(cuts) == 2
    assert "activation checkpointing" in checkpointing
    torch.testing.assert_close(workshop.weights(run), workshop.weights(roomy))


def test_a_test_that_lacks_memory_writes_fewer_answers_at_once_or_is_left_to_evaluate(workshop, base, few, monkeypatch):  # noqa: F811
    real, most = GenerationMixin.generate, 1

    def generate(model, input_ids, **inputs):
        if len(input_ids) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(model, input_ids=input_ids, **inputs, max_new_tokens=2)

    monkeypatch.setattr(GenerationMixin, "generate", generate)
    assert workshop.tested(workshop.train(few, model=base(), **SETTINGS | {"steps": 1}).run.id)
    most = 0
    run = workshop.train(few, model=base(), **SETTINGS | {"steps": 1}).run.id
    assert not workshop.tested(run) and f"`stoker evaluate {run}`" in workshop.notices(run)


def test_then_a_message_says_what_would_fit(workshop, base, few, gpu, monkeypatch):  # noqa: F811
    limit_memory(monkeypatch, 8, 16)
    with pytest.raises(StokerError, match=r"What would fit: model.max_length=1[0-7]; "):
        workshop.train(few, model=base(), **SETTINGS)
    gpu.total_memory = 600_000
    with pytest.raises(StokerError, match=r"before any example.* What would fit: lora=16, .* million parameters"):
        workshop.prepare(few, model=base(), lora=0)
