import math
import threading
import time

import pytest
import torch
from torch import optim

import stoker
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.folders import Home
from stoker.training.stopwatch import Stamp
from tests.chaos.trials import Chaos, Noisy
from tests.lab import until
from tests.training.helpers import Line, curves, final_weights, newest_run, records

PLAIN = {
    "sgd": lambda p: optim.SGD(p, lr=0.05, momentum=0.9, weight_decay=0.1),
    "nesterov": lambda p: optim.SGD(p, lr=0.05, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adagrad": lambda p: optim.Adagrad(p, lr=0.05, weight_decay=0.1),
    "rmsprop": lambda p: optim.RMSprop(p, lr=0.05, weight_decay=0.1),
    "adadelta": lambda p: optim.Adadelta(p, lr=0.05, weight_decay=0.1),
    "adam": lambda p: optim.Adam(p, lr=0.05, weight_decay=0.1, fused=True),
    "adamw": lambda p: optim.AdamW(p, lr=0.05, weight_decay=0.1, fused=True),
}


def saved_steps(run_id):
    return [checkpoint.mark.step for checkpoint in Checkpoints(Home().run(run_id).checkpoints).listed()]


@pytest.mark.parametrize("name", PLAIN)
def test_the_loop_trains_what_a_plain_loop_does(name):
    optimizer = {"name": name, "lr": 0.05, "weight_decay": 0.1}
    fitted = stoker.fit(
        Line, seed=3, epochs=2, batch_size=4, shuffle=False, optimizer=optimizer, schedule="linear", clip_grad_norm=0.5
    )
    torch.manual_seed(3)
    model, (data, _) = Line().build_model(), Line().build_data()
    plain, losses = PLAIN[name](model.parameters()), []
    for step, batch in enumerate(2 * list(torch.utils.data.DataLoader(data, batch_size=4))):
        plain.param_groups[0]["lr"] = 0.05 * (1 - 100 * step / 6 / 100)
        plain.zero_grad()
        (loss := Line().step(model, batch)["loss"]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        plain.step()
        losses.append(loss.item())
    torch.testing.assert_close(final_weights(fitted), model.state_dict(), rtol=0, atol=0)
    assert curves(fitted.id)["train/loss"] == dict(enumerate(losses, start=1))
    assert curves(fitted.id)["train/lr"][4] == 0.025


def test_a_warm_up_that_outlasts_the_run_is_told():
    fitted = stoker.fit(Line, steps=2, optimizer={"lr": 0.5}, schedule={"warmup": "4 steps"})
    assert curves(fitted.id)["train/lr"] == {1: 0.125, 2: 0.25}
    assert "4 steps, but the run has only 2" in records(fitted.id, "notice")[0]["message"]


@pytest.mark.parametrize(
    "weights",
    [lambda: torch.ones(4, 8)[:, ::2], lambda: torch.ones(4, 4, dtype=torch.complex64)],
    ids=["with gaps", "complex"],
)
def test_weights_that_the_fused_optimizer_would_get_wrong_are_updated_plainly(weights):
    class Odd(stoker.Trial):
        def build_model(self):
            return torch.nn.ParameterList([weights()])

        def build_data(self):
            return torch.linspace(-1, 1, 16).view(1, 4, 4), None

        def step(self, model, batch):
            return {"loss": (model[0] * batch).real.sum()}

    fitted = stoker.fit(Odd, steps=1, optimizer={"name": "adam", "lr": 0.1}, schedule="fixed")
    model, (data, _) = Odd().build_model(), Odd().build_data()
    Odd().step(model, data)["loss"].backward()
    optim.Adam(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(fitted.model[0], model[0], rtol=0, atol=0)


def test_no_thread_outlives_the_checkpoint_that_it_wrote():
    class Look(stoker.Callback):
        def on_step(self, trial, step):
            if step == 3:
                until(lambda: saved_steps(trial.run.id) == [2])
                until(lambda: not any(each.name.startswith("stoker-checkpoint") for each in threading.enumerate()), 20)

    class Looking(Line):
        def build_callbacks(self):
            return [Look()]

    assert stoker.fit(Looking, steps=3, checkpoint_every="2 steps", validate_every="never").step == 3


def test_accumulation_with_uneven_micro_batches_makes_the_same_update():
    whole, cut = (
        stoker.fit(Line, seed=1, epochs=3, batch_size=8, accumulate=count, optimizer="sgd") for count in (1, 3)
    )
    torch.testing.assert_close(final_weights(cut), final_weights(whole))
    assert curves(cut.id)["train/loss"] == pytest.approx(curves(whole.id)["train/loss"])


def test_each_epoch_takes_every_sample_once_in_a_new_order():
    seen = []

    class Counting(Chaos):
        def build_data(self):
            return torch.arange(10.0), None

        def step(self, model, batch):
            seen.extend(batch.tolist())
            return super().step(model, batch)

    stoker.fit(Counting, seed=1, epochs=2, batch_size=4)
    assert sorted(seen[:10]) == sorted(seen[10:]) == list(range(10))
    assert seen[:10] != seen[10:]


@pytest.mark.parametrize(
    ("settings", "validated"),
    [
        ({"epochs": 2}, [10, 20]),
        ({"epochs": 1.5}, [10, 15]),
        ({"epochs": 1, "validate_every": "0.1 epochs"}, list(range(1, 11))),
        ({"epochs": 1, "validate_every": "0.25 epochs"}, [3, 5, 8, 10]),
        ({"steps": 25, "validate_every": "12 steps"}, [12, 24, 25]),
        ({"steps": 3, "validate_every": "10 minutes"}, [3]),
        ({"steps": 3, "validate_every": "0.00001 minutes", "params": {"delay": 0.002}}, [1, 2, 3]),
        ({"steps": 3, "validate_every": "never"}, []),
    ],
)
def test_validation_comes_at_its_interval_and_at_the_end(settings, validated):
    assert list(curves(stoker.fit(Chaos, **settings).id).get("val/loss", {})) == validated


def test_validation_is_the_mean_over_samples_not_batches():
    fitted = stoker.fit(Line, epochs=1, batch_size=7)
    expected = Line().step(fitted.model, Line().build_data()[1].tensors)["loss"].item()
    assert fitted.summary["val/loss"] == pytest.approx(expected)


class Scripted(Line):
    """Its validation score is read from a list, and its test score is its bias."""

    def build_data(self):
        train, _ = super().build_data()
        return train, torch.zeros(1), torch.ones(1)

    def step(self, model, batch):
        if self.training:
            return super().step(model, batch)
        return {"bias": model.bias[0], "accuracy": float(self.params["scores"][self.run.step - 1])}


def test_the_best_is_kept_tested_and_ends_the_run_when_patience_runs_out():
    best = {"metric": "val/accuracy", "patience": 3}
    fitted = stoker.fit(
        Scripted, epochs=9, best=best, checkpoint_every="1 step", params={"scores": ["nan", 0.5, 0.5, "nan", 0.1, 0.9]}
    )
    assert (fitted.step, saved_steps(fitted.id)) == (5, [2, 4, 5])
    found = curves(fitted.id)
    assert found["test/bias"] == {5: found["val/bias"][2]} != {5: found["val/bias"][5]}
    assert final_weights(fitted)["bias"].item() == found["val/bias"][5]
    assert "did not improve in 3" in records(fitted.id, "finished")[0]["reason"]


def test_a_best_metric_that_is_never_reported_is_named():
    with pytest.raises(stoker.StokerError, match=r"does not report 'val/los'. Did you mean 'val/loss'\?"):
        stoker.fit(Line, best={"metric": "val/los", "goal": "min"})


@pytest.mark.parametrize(("fault", "step"), [("nan", 5), ("inf", 5), ("nan", 6), ("nan", 10)])
@pytest.mark.parametrize("device_lags", [False, True])
def test_a_loss_that_is_not_finite_names_its_step_and_saves_nothing_more(fault, step, device_lags, monkeypatch):
    monkeypatch.setattr(Stamp, "has_passed", lambda self: not device_lags)
    with pytest.raises(stoker.StokerError, match=f"became (NaN|infinite) at step {step}. Try a lower optimizer.lr"):
        stoker.fit(Chaos, params={"faults": [{"do": fault, "step": step}]})
    assert saved_steps(newest_run())[-1] == (step - 1) // 2 * 2


def test_weights_that_go_bad_under_a_finite_loss_are_never_saved():
    class BadGradient(Chaos):
        def step(self, model, batch):
            value = model["value"]
            return {"loss": (value - value).sqrt() if self.run.step == 4 else value.square() + 1}

    with pytest.raises(stoker.StokerError, match="Weights were NaN or infinite after step 4"):
        stoker.fit(BadGradient, steps=4)
    assert saved_steps(newest_run()) == [2]


class Cramped(Noisy):
    def step(self, model, batch):
        if len(batch[1]) > self.params["fits"] and self.run.step >= self.params.get("from", 0):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().step(model, batch)


def test_out_of_memory_goes_on_with_more_micro_batches_of_the_same_batch():
    cramped = stoker.fit(Cramped, seed=1, loader_workers=1, params={"fits": 4})
    planned = stoker.fit(Noisy, seed=1, accumulate=4)
    torch.testing.assert_close(final_weights(cramped), final_weights(planned), rtol=0, atol=0)
    assert curves(cramped.id) == curves(planned.id)
    assert [record["pieces"] for record in records(cramped.id, "accumulate")] == [2, 4]


def test_out_of_memory_with_one_sample_says_what_to_do():
    with pytest.raises(stoker.StokerError, match="smaller batch_size or model"):
        stoker.fit(Cramped, params={"fits": 0})


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns(precision):
    losses = curves(stoker.fit(Line, seed=1, epochs=30, precision=precision, optimizer={"lr": 0.1}).id)["val/loss"]
    assert math.isfinite(losses[30])
    assert losses[30] < losses[1] / 10


def test_time_is_put_down_to_where_it_went(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    class Slow(Chaos):
        def collate(self, samples):
            now[0] += 3 * self.training
            return super().collate(samples)

        def misbehave(self, place):
            now[0] += {"training": 2, "validation": 5, "saving": 7}[place]
            return 1

    seconds = records(stoker.fit(Slow, steps=4).id, "timing")[-1]["seconds"]
    assert seconds == {"data": 12, "compute": 8, "sync": 0, "validation": 10, "checkpoint": 14}
