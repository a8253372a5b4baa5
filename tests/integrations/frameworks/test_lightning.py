import lightning
import pytest
import torch
import torchmetrics

import stoker
from stoker.integrations.lightning import StokerCallback, StokerLogger
from tests.integrations.frameworks import pausing
from tests.lab import REPOSITORY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def test_the_example_resumes_exactly(new_lab):
    run, _ = pausing.check_example(lab := new_lab(), "lightning", pause_at=[27, 60])
    assert run["summary"]["val/accuracy"] > 0.9
    assert lab.curves(run["id"])["val/loss"][0] == [20, 40, 60, 80]
    assert pausing.phases(lab, run) == {("validation", None), *(("epoch", number) for number in range(1, 5))}


class Module(lightning.LightningModule):
    def __init__(self, rate):
        super().__init__()
        self.layers, self.rate = pausing.small_network(), rate
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=2)

    def training_step(self, batch):
        self.log("train_loss", loss := torch.nn.functional.cross_entropy(scores := self.layers(batch[0]), batch[1]))
        self.accuracy.update(scores, batch[1])
        self.log_dict({"train_mean": loss, "train_accuracy": self.accuracy}, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.rate, momentum=0.9)
        # With this threshold no epoch is an improvement, so a step that is missed shows.
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.99)
        each_step = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return [optimizer], [
            {"scheduler": plateau, "monitor": "val_loss"},
            {"scheduler": each_step, "interval": "step"},
        ]


def train(workers=0, own_generator=False, persistent=False, rate=0.1, epochs=3, **options):
    torch.manual_seed(1)
    model = Module(rate)
    options = {"callbacks": [StokerCallback()], "logger": StokerLogger(), "log_every_n_steps": 2} | options
    trainer = lightning.Trainer(max_epochs=epochs, enable_model_summary=False, **options)
    trainer.fit(model, pausing.shuffled_loader(workers, own_generator, persistent), pausing.shuffled_loader())
    return model.state_dict().values()


@pytest.mark.parametrize(
    "options",
    [{}, {"workers": 1}, {"own_generator": True}, {"accumulate_grad_batches": 3}, {"val_check_interval": 2}],
    ids=str,
)
def test_a_pause_at_any_step_changes_nothing(options):
    expected, alone = pausing.undisturbed(lambda: train(**options))
    weights, run = pausing.paused_at_every_step(lambda: train(**options))
    assert run.attempt.number == run.step == alone.step
    assert pausing.largest_difference(weights, expected) == 0
    assert not pausing.why_inexact(run)
    for name in ("train/loss", "train/mean", "train/accuracy", "val/loss"):
        assert pausing.points(run, name) == pausing.points(alone, name) != []


def test_a_finished_run_does_not_train_again():
    expected, run = pausing.undisturbed(train)
    with stoker.init(resume=run.id):
        assert pausing.largest_difference(train(), expected) == 0


def test_more_epochs_lengthen_a_finished_run():
    pausing.check_lengthening(train)


def test_the_logger_works_alone():
    _, run = pausing.undisturbed(lambda: train(callbacks=[]))
    assert [step for step, _ in pausing.points(run, "val/loss")] == [4, 8, 12]


def test_weights_that_are_not_finite_are_not_saved():
    with stoker.init() as run, pytest.raises(stoker.StokerError, match="NaN or infinity in the weights"):
        train(rate=1e30)
    assert not run.checkpoints.listed()


def test_a_second_training_in_a_run_is_refused():
    with stoker.init(), pytest.raises(stoker.StokerError, match="already trained"):
        train(), train()


def test_two_ranks_under_the_packages_other_name_stop_together_and_resume_exactly(lab):
    source = (REPOSITORY / "examples/lightning/train.py").read_text()
    source = source.replace("import lightning\n", "import pytorch_lightning as lightning\n")
    source = source.replace("max_epochs=4", "max_epochs=2, devices=2, strategy='ddp', accelerator='cpu'")
    lab.write("train.py", source.replace("torch.save(", "trainer.is_global_zero and torch.save("))
    assert pausing.difference_on_two_ranks(lab, pause_at=13) == 0
