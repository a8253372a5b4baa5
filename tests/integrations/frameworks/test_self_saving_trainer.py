"""A Transformers script that knows nothing of Stoker, and saves on SIGTERM."""

import json

from tests.lab import until

TRAINER = """
import os, sys, time, torch
from contextlib import redirect_stderr, redirect_stdout
from transformers import Trainer, TrainerCallback, TrainingArguments

class Net(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(torch.dropout(x, 0.2, True)) - labels).square().mean()}

class Trouble(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 7 and len(sys.argv) == 1:
            print("waiting")
            while not jit.jit_manager.is_checkpoint_requested:
                time.sleep(0.02)
            jit.on_step_end(args, state, control)

def trainer(out, *callbacks):
    torch.manual_seed(0)
    data = [{"x": torch.randn(4), "labels": torch.randn(1)} for _ in range(40)]
    settings = TrainingArguments(
        out, max_steps=20, logging_steps=2, save_steps=5, save_total_limit=2, learning_rate=0.05,
        per_device_train_batch_size=4,
        enable_jit_checkpoint=bool(callbacks), report_to=[], use_cpu=True,
    )
    return Trainer(Net(4, 1), settings, train_dataset=data, callbacks=list(callbacks))

own = trainer("out", Trouble())
jit = next(each for each in own.callback_handler.callbacks if hasattr(each, "jit_manager"))
jit.jit_manager.kill_wait = 0
own.train(resume_from_checkpoint=len(sys.argv) > 1 or None)
own.save_model()
if len(sys.argv) > 1:
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        (plain := trainer("plain")).train()
    print("same weights:", torch.equal(plain.model.weight, own.model.weight))
"""


def test_a_transformers_trainer_ends_on_the_weights_of_an_uninterrupted_one(shared_lab):
    lab = shared_lab
    lab.write("out/checkpoint-900/trainer_state.json", json.dumps({"global_step": 900}))
    run = lab.script(TRAINER, checkpoints="out", resume_args="--resume", stop_signal="SIGTERM")
    until(lambda: "waiting" in lab.client.logs(run))
    lab.client.pause(run)
    assert lab.ends(run, "paused")["checkpoints"][-1]["step"] == 7
    # As a crash within the next save leaves it.
    (begun := lab.home.run(run).code / "out/checkpoint-10").mkdir()
    (begun / "model.safetensors").write_bytes((begun.with_name("checkpoint-7") / "model.safetensors").read_bytes())
    lab.client.resume(run)
    assert lab.ends(run)["history"][1]["first_step"] == 7
    assert "same weights: True" in lab.client.logs(run)
    assert lab.client.metrics(run)["loss"]["step"] == list(range(2, 21, 2))
