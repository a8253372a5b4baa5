"""Trials for testing survival: one with no model that fails to order, and one with every source of randomness."""

import math
import os
import random
import sys
import time

import numpy as np
import torch
from torch import nn

import stoker


class Chaos(stoker.Trial):
    """One number that learns to be 1.

    `faults` lists {"do", "in", "step", "attempts"}. `failure_rate` raises at places drawn from the seed and the
    attempt. `delay` is slept at each step.
    """

    def build_model(self):
        return nn.ParameterDict({"value": nn.Parameter(torch.zeros(()))})

    def build_data(self):
        return torch.linspace(0, 2, self.params.get("samples", 20)), torch.ones(4)

    def build_callbacks(self):
        return [_Saving()]

    def defaults(self):
        return {"batch_size": 2, "epochs": 2, "optimizer": {"name": "sgd", "lr": 0.05}, "checkpoint_every": "2 steps"}

    def step(self, model, batch):
        time.sleep(self.params.get("delay", 0))
        loss = (model["value"] - batch).square().mean()
        return {"loss": loss * self.misbehave("training" if self.training else "validation")}

    def misbehave(self, place):
        """Returns a factor for the loss."""
        attempt, step = self.run.attempt.number, self.run.step
        if random.Random(f"{self.run.seed} {attempt} {step} {place}").random() < self.params.get("failure_rate", 0):
            raise RuntimeError(f"chaos in {place} at step {step}")
        for fault in self.params.get("faults", []):
            if (fault.get("in", "training"), fault["step"]) != (place, step):
                continue
            if attempt not in fault.get("attempts", [attempt]):
                continue
            if fault["do"] == "raise":
                raise RuntimeError(f"chaos in {place} at step {step}")
            if fault["do"] == "hang":
                hang_forever()
            if fault["do"] == "leave":
                os._exit(0)
            if fault["do"] == "null_bytes":
                sys.stdout.buffer.write(b"before\0\0\xff\xfeafter\n")
                sys.stdout.flush()
            return {"nan": math.nan, "inf": math.inf}.get(fault["do"], 1)
        return 1


def hang_forever():
    while True:
        time.sleep(1)


class _Saving(stoker.Callback):
    def on_checkpoint(self, trial, folder):
        trial.misbehave("saving")


class Jittered(torch.utils.data.Dataset):
    """Draws from all three global generators for each sample."""

    def __init__(self, count):
        generator = torch.Generator().manual_seed(count)
        self.inputs = torch.randn(count, 8, generator=generator)
        self.labels = (self.inputs.sum(1) > 0).long()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        jitter = 0.1 * (torch.randn(8) + float(np.random.randn()) + random.random())
        return self.inputs[index] + jitter, self.labels[index]


class Noisy(stoker.Trial):
    """Dropout, BatchNorm, random augmentation, a schedule and a short last batch.

    `delay` is slept at each step, in as many attempts as `slow_attempts` says, or in all.
    """

    def build_model(self):
        width = self.params.get("width", 16)
        return nn.Sequential(nn.Linear(8, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(), nn.Linear(width, 2))

    def build_data(self):
        return Jittered(self.params.get("samples", 108)), Jittered(30), Jittered(20)

    def defaults(self):
        schedule = {"name": "cosine", "warmup": 10}
        return {
            "batch_size": 16,
            "epochs": 3,
            "optimizer": {"lr": 0.01},
            "schedule": schedule,
            "checkpoint_every": "3 steps",
        }

    def prepare_batch(self, batch, seeds):
        inputs, labels = batch
        return inputs + (seeds % 100).to(inputs)[:, None] / 1000, labels

    def step(self, model, batch):
        if self.training and self.run.attempt.number <= self.params.get("slow_attempts", math.inf):
            time.sleep(self.params.get("delay", 0))
        inputs, labels = batch
        return {"loss": nn.functional.cross_entropy(model(inputs), labels)}
