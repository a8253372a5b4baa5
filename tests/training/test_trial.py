"""The optional parts of a trial."""

from collections import UserDict, namedtuple
from types import MappingProxyType

import pytest
import torch
from torch import nn
from torchmetrics.classification import BinaryAUROC

import stoker
from stoker.training.batches import to_device
from tests.chaos.trials import Jittered, Noisy
from tests.training.helpers import Line, curves, final_weights, records
from tests.training.test_resume import Stream, assert_same, interrupted


class Adversaries(Line):
    def build_model(self):
        return {"maker": nn.Linear(2, 3), "judge": nn.Linear(3, 1)}

    def build_data(self):
        return super().build_data()[0], None

    def build_optimizers(self, model):
        return {
            "maker": self.make_optimizer(model["maker"].parameters()),
            "judge": torch.optim.SGD(model["judge"].parameters(), lr=0.1),
        }

    def update(self, model, optimizers, batch):
        fake = model["maker"](torch.randn(len(batch[0]), 2))
        judge_loss = model["judge"](fake.detach()).sigmoid().mean() - model["judge"](batch[0]).sigmoid().mean()
        self.optimize(optimizers["judge"], judge_loss)
        maker_loss = -model["judge"](fake).sigmoid().mean()
        self.optimize(optimizers["maker"], maker_loss)
        return {
            "judge_loss": judge_loss,
            "maker_loss": maker_loss,
            "judge_lr": optimizers["judge"].param_groups[0]["lr"],
        }


def test_several_models_and_optimizers_follow_the_schedule_and_resume():
    settings = {"seed": 1, "steps": 10, "batch_size": 4, "schedule": "linear", "checkpoint_every": "2 steps"}
    plain = stoker.fit(Adversaries, **settings)
    assert set(final_weights(plain)) == {"maker.weight", "maker.bias", "judge.weight", "judge.bias"}
    assert curves(plain.id)["train/judge_lr"][6] == 0.05
    assert_same(interrupted(Adversaries, [(4, True), (7, True)], **settings), plain)


def test_tied_weights_stay_tied_and_load_in_plain_pytorch():
    class Tied(Noisy):
        def build_model(self):
            model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
            model[2].weight = model[0].weight
            model.register_buffer("mask", torch.tensor(-torch.inf))
            return model

    resumed = interrupted(Tied, [(5, True)], seed=1)
    assert_same(resumed, stoker.fit(Tied, seed=1))
    assert resumed.model[2].weight is resumed.model[0].weight
    Tied().build_model().load_state_dict(final_weights(resumed), strict=True)


def test_named_sets_whole_set_metrics_and_nested_values():
    class Rich(Noisy):
        def build_data(self):
            self.sets = {
                name: list(zip(data.inputs, data.labels, strict=True))
                for name, data in (("near", Jittered(30)), ("far", Jittered(41)))
            }
            return Jittered(50), self.sets

        def collate(self, samples):
            return MappingProxyType(dict(zip("xy", super().collate(samples), strict=True)))

        def prepare_batch(self, batch, seeds):
            return batch

        def build_metrics(self):
            return {"auroc": BinaryAUROC()}

        def step(self, model, batch):
            logits = model(batch["x"])
            shares = {"classes": torch.stack([1 - batch["y"], batch["y"]]).float().mean(1)}
            return {
                "loss": nn.functional.cross_entropy(logits, batch["y"]),
                "shares": shares,
                "preds": logits.softmax(1)[:, 1],
                "target": batch["y"],
            }

    fitted, far = stoker.fit(Rich, seed=1, epochs=1), Jittered(41)
    expected = BinaryAUROC()(fitted.model.eval()(far.inputs).softmax(1)[:, 1], far.labels)
    assert fitted.summary["val/far/auroc"] == pytest.approx(expected.item())
    assert fitted.summary["val/far/shares/classes/1"] == pytest.approx(far.labels.float().mean().item())
    assert {"val/near/auroc", "train/shares/classes/0"} < fitted.summary.keys()
    assert records(fitted.id, "settings")[0]["spec"]["best"] == {"metric": "val/near/loss", "goal": "min"}


def test_every_kind_of_batch_moves_and_keeps_its_type():
    Pair = namedtuple("Pair", "x name")
    batch = UserDict(a=MappingProxyType({"b": [torch.ones(1)]}), pair=Pair(torch.ones(1), "text"))
    moved = to_device(batch, torch.device("meta"))
    assert (type(moved), type(moved["a"]), type(moved["pair"])) == (UserDict, MappingProxyType, Pair)
    assert moved["a"]["b"][0].is_meta and moved["pair"].x.is_meta and moved["pair"].name == "text"
    assert not batch["pair"].x.is_meta


def test_callbacks_add_files_and_a_trial_can_stop():
    calls = []

    class Helper(stoker.Callback):
        def on_validation(self, trial, step, metrics):
            calls.append((step, list(metrics)))

        def on_checkpoint(self, trial, folder):
            (folder / "tokenizer").mkdir()
            (folder / "tokenizer" / "vocab.txt").write_text("words")

        def on_end(self, trial):
            calls.append("end")

    class Stopping(Line):
        def build_callbacks(self):
            return [Helper()]

        def step(self, model, batch):
            if self.run.step == 3:
                self.stop("Good enough.")
            return super().step(model, batch)

    fitted = stoker.fit(Stopping, epochs=5, batch_size=1)
    assert (fitted.state, calls) == ("finished", [(3, ["val/loss"]), "end"])
    assert (fitted.checkpoint / "tokenizer" / "vocab.txt").read_text() == "words"


def test_a_warm_start_loads_what_fits_and_reports_the_rest():
    first = stoker.fit(Noisy, epochs=1)

    class Wider(Noisy):
        def build_model(self):
            return super().build_model()[:4].append(nn.Linear(16, 5))

    second = stoker.fit(Wider, steps=1, model=f"run:{first.id}@last", optimizer={"lr": 0})
    assert torch.equal(final_weights(second)["0.weight"], final_weights(first)["0.weight"])
    assert "4.weight, 4.bias" in records(second.id, "notice")[0]["message"]
    with pytest.raises(stoker.StokerError, match="No saved tensor fits"):
        stoker.fit(Line, model=f"run:{first.id}")


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        ({"step": stoker.Trial.step}, {}, r"no method step\(self, model, batch\)"),
        ({"step": lambda self, model, batch: {"accuracy": 1}}, {}, 'mean "loss"'),
        ({"build_model": lambda self: None}, {}, "should return a torch module"),
        ({"build_data": lambda self: (torch.utils.data.DataLoader([1]), None)}, {}, "Return its dataset"),
        ({"build_data": lambda self: ([], None)}, {}, "train data is empty"),
        ({"build_data": lambda self: (Stream(9), None)}, {"schedule": "cosine"}, "Give steps"),
        ({"build_data": lambda self: (iter([(torch.ones(3), torch.ones(1))]), None)}, {}, "must start again"),
        ({"build_metrics": lambda self: {"auroc": BinaryAUROC()}}, {}, 'Return "preds" and "target"'),
        ({"update": Adversaries.update}, {"accumulate": 2}, "accumulate: has no effect"),
        ({}, {"priority": 1}, "has no effect in fit"),
    ],
)
def test_a_mistake_in_a_trial_is_told_with_its_fix(methods, settings, message):
    with pytest.raises(stoker.StokerError, match=message):
        stoker.fit(type("Mine", (Line,), methods), **settings)
