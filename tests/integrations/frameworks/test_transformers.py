from pathlib import Path

import pytest
import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    EarlyStoppingCallback,
    Trainer,
    TrainingArguments,
    set_seed,
)

import stoker
from stoker.integrations.transformers import attach
from tests.integrations.frameworks import pausing

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory'")


def test_the_example_resumes_exactly(new_lab):
    run, _ = pausing.check_example(lab := new_lab(), "transformers", pause_at=[27])
    assert run["summary"]["val/accuracy"] > 0.9
    assert lab.curves(run["id"])["val/loss"][0] == [20, 40, 60, 80]
    assert pausing.phases(lab, run) == {("validation", None), *(("epoch", number) for number in range(1, 5))}
    assert Path(run["checkpoint"], "model.safetensors").exists()


# With this threshold no epoch after the first is an improvement, so patience that is forgotten shows.
STOPS_EARLY = {"num_train_epochs": 9, "per_device_train_batch_size": 8, "save_strategy": "epoch"} | {
    "load_best_model_at_end": True,
    "callbacks": lambda: [EarlyStoppingCallback(2, 10)],
}


class Masked(list):
    def __getitem__(self, index):
        sentence = super().__getitem__(index)
        return sentence | {"input_ids": sentence["input_ids"] * (torch.rand(4) > 0.2)}


def train(masks=False, callbacks=None, **options):
    set_seed(1)
    sentences = [{"input_ids": words, "labels": int(1 in words)} for words in torch.randint(1, 6, (16, 4))]
    config = BertConfig(vocab_size=6, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
    usual = {"num_train_epochs": 2, "per_device_train_batch_size": 4, "learning_rate": 0.01, "logging_steps": 1}
    options = {"eval_strategy": "epoch", "save_strategy": "no", "report_to": "none", "disable_tqdm": True} | options
    model = BertForSequenceClassification(config)
    arguments, data = TrainingArguments("out", **usual | options), Masked(sentences) if masks else sentences
    trainer = Trainer(model, arguments, None, data, sentences, callbacks=callbacks and callbacks())
    attach(trainer)
    trainer.train()
    return model.state_dict().values()


@pytest.mark.parametrize(
    "options",
    [
        {"masks": True},
        {"masks": True, "gradient_accumulation_steps": 3},
        {"masks": True, "dataloader_num_workers": 1, "num_train_epochs": 1},
        {"eval_strategy": "steps", "eval_steps": 3, "max_steps": 7},
        {"save_strategy": "epoch", "load_best_model_at_end": True, "save_total_limit": 1},
        STOPS_EARLY,
    ],
    ids=" ".join,
)
def test_a_pause_at_any_step_changes_nothing(options):
    weights, run = pausing.paused_at_every_step(lambda: train(**options))
    expected, alone = pausing.undisturbed(lambda: train(**options))
    assert run.attempt.number >= run.step == alone.step and not pausing.why_inexact(run)
    assert pausing.largest_difference(weights, expected) == 0
    for name in ("train/loss", "train/lr", "val/loss"):
        assert pausing.points(run, name) == pausing.points(alone, name) != []


@pytest.mark.parametrize("options", [{"max_steps": 3}, STOPS_EARLY], ids=["in mid-epoch", "early"])
def test_a_run_that_has_stopped_does_not_train_again(options):
    expected, run = pausing.undisturbed(lambda: train(**options))
    curves = [pausing.points(run, name) for name in ("train/loss", "val/loss")]
    with stoker.init(resume=run.id):
        assert pausing.largest_difference(train(**options), expected) == 0
    assert [pausing.points(run, name) for name in ("train/loss", "val/loss")] == curves


def test_more_epochs_lengthen_a_finished_run():
    assert pausing.check_lengthening(lambda epochs: train(num_train_epochs=epochs, lr_scheduler_type="constant")) == 0


def test_the_output_folder_keeps_only_the_checkpoints_that_the_script_asked_for():
    pausing.paused_at_every_step(lambda: train(save_strategy="steps", save_steps=3))
    assert sorted(path.name for path in Path("out").iterdir()) == ["checkpoint-3", "checkpoint-6", "checkpoint-8"]
