"""Three ranks, since with two the order of a sum cannot matter."""

import math

import pytest
import torch

import stoker
from stoker.models.temperature import fit_temperature
from stoker.runtime.folders import Home
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.training.strategies import gradient_sum
from tests.parallel import crew, trials
from tests.training.helpers import Line, curves, records
from tests.vision.studio import Studio, write_shapes

THREE = {"parallel": {"workers": 3}}


@pytest.fixture(autouse=True)
def small_buckets(monkeypatch):
    monkeypatch.setattr(gradient_sum, "BUCKET_BYTES", 100)


def assert_alike(run, other):
    torch.testing.assert_close(crew.weights(run), crew.weights(other))
    found, expected = curves(run), curves(other)
    assert found.keys() == expected.keys()
    for name in expected:
        assert found[name] == (expected[name] if name == "train/lr" else pytest.approx(expected[name], rel=1e-4))


@pytest.mark.parametrize(
    ("trial", "settings"),
    [
        (trials.Plain, {"loader_workers": 1}),
        (trials.Plain, {"accumulate": 2, "clip_grad_norm": 0.1, "params": {"samples": 25}}),
        (trials.Branching, {}),
        (trials.Streaming, {}),
        (trials.TwoOptimizers, {}),
        (trials.Cramped, {}),
    ],
)
def test_it_trains_the_model_that_one_process_would(trial, settings):
    assert_alike(crew.trained(trial, **settings, **THREE), crew.trained(trial, **settings))


def test_a_rank_that_is_out_of_memory_cuts_its_share_and_says_so(capfd):
    crew.trained(trials.Cramped, steps=3, **THREE)
    assert "rank 1: Out of GPU memory at step 3" in capfd.readouterr().err


class Counting(trials.Plain):
    def build_metrics(self):
        from torchmetrics.classification import MulticlassStatScores

        return {"counts": MulticlassStatScores(2)}


def test_torchmetrics_sees_each_sample_once():
    import torchmetrics  # noqa: F401

    assert curves(crew.trained(Counting, epochs=1, **THREE))["val/counts/4"] == {4: 17 / 2}


def test_resumes_are_exact_and_each_rank_gets_its_own_state_back():
    # The last batch has 4 samples, and BatchNorm would fail on a rank that got only one of them.
    straight = crew.trained(trials.PausingNoisy, params={"samples": 100}, **THREE)
    resumed = crew.new_run(trials.PausingNoisy, params={"samples": 100, "pauses": [1, 7, 10]}, **THREE)
    for _ in range(4):
        crew.attempt(resumed)
    torch.testing.assert_close(crew.weights(resumed), crew.weights(straight), rtol=0, atol=0)
    assert curves(resumed) == curves(straight)
    assert [record["step"] for record in records(resumed, "restored")] == [1, 7, 10]
    assert all(record["exact"] for record in records(resumed, "resumed"))
    assert [(Home().run(resumed).output / f"count-{rank}").read_text() for rank in range(3)] == ["21", "42", "63"]


def test_a_resume_on_another_number_of_ranks_goes_on_with_the_same_batches():
    run = crew.new_run(trials.Plain, params={"pauses": [2, 5, 9]}, **THREE)
    for ranks in (3, 2, 1, 4):
        crew.attempt(run, ranks)
    assert_alike(run, crew.trained(trials.Plain))
    assert records(run, "resumed")[0]["because"] == "the number of ranks went from 3 to 2"


class Scoring(Line):
    def build_metrics(self):
        import torchmetrics

        return {
            "mean": torchmetrics.MeanMetric(),
            "least": torchmetrics.MinMetric(),
            "r": torchmetrics.PearsonCorrCoef(),
            "rank": torchmetrics.SpearmanCorrCoef(),
        }

    def step(self, model, batch):
        first, target = batch[0][:, 0], batch[1][:, 0]
        for name, metric in self.metrics.items():
            metric.update(*([first] if name in ("mean", "least") else [first, target]))
        return super().step(model, batch)


def test_metrics_that_step_updates_itself_cover_each_sample_once():
    # The last batch leaves a rank with no sample.
    settings = {"seed": 1, "epochs": 1, "batch_size": 3}
    found, expected = (
        curves(crew.trained(Scoring, parallel={"workers": 2}, **settings)),
        curves(stoker.fit(Scoring, **settings).id),
    )
    for name in ("val/mean", "val/least", "val/r", "val/rank"):
        assert found[name] == pytest.approx(expected[name], rel=1e-4)


class Wilful(trials.Plain):
    def step(self, model, batch):
        values = super().step(model, batch)
        if (self.run.rank, self.run.step) != (2, 3):
            return values
        self.stop("Rank 2 has had enough.")
        return {"loss": values["loss"] * (math.nan if self.params else 1)}


def test_what_one_rank_finds_holds_for_all_and_clocks_agree():
    run = crew.trained(Wilful, validate_every="0.002 seconds", checkpoint_every="0.003 seconds", **THREE)
    assert max(curves(run)["train/loss"]) == 3
    assert records(run, "finished")[0]["reason"] == "Rank 2 has had enough."
    assert "NaN at step 3" in crew.failure(crew.new_run(Wilful, params={"nan": True}, **THREE)).message


def test_the_classifier_learns(tmp_path):
    run = Studio(Home().path).submit(write_shapes(tmp_path / "shapes"), epochs=8, batch_size=9, ema=0.5, **THREE)
    assert max(curves(crew.attempt(run))["val/accuracy"].values()) > 0.9
    studio = Studio(Home().path)
    trained, val = studio.trained(run), studio.dataset(tmp_path / "shapes").split("val")
    wanted = fit_temperature(trained.outputs(val.images[:]), torch.tensor(val.labels))
    assert trained.head.calibration["temperature"] == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    ("values", "parallel"),
    [
        ({"trial": "a.py:B", "resources": {"gpus": [0, 2]}}, {"strategy": "ddp", "workers": 2}),
        ({"trial": "a.py:B", "resources": {"gpus": 1}}, None),
        ({"command": "true", "resources": {"gpus": 2}}, None),
        ({"command": "true", "resources": {"gpus": 2}, "parallel": "ddp"}, {"strategy": "ddp", "workers": 2}),
    ],
)
def test_several_gpus_mean_ddp_except_for_a_command(values, parallel):
    found = Spec.parse(values).parallelism
    assert (found and found.dump()) == parallel


@pytest.mark.parametrize(
    ("values", "message"),
    [({"resources": {"gpus": 2}}, "3 workers for 2"), ({"batch_size": 2}, "2 is too few for 3")],
)
def test_workers_that_do_not_fit_are_refused(values, message):
    with pytest.raises(SpecError, match=message):
        Spec.parse({"trial": "a.py:B", **THREE, **values})


def test_fit_points_to_the_queue():
    with pytest.raises(stoker.StokerError, match="parallel: has no effect in fit"):
        stoker.fit(trials.Plain, **THREE)
