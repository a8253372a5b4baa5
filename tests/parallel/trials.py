import json

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import stoker
from tests.chaos.trials import Jittered, Noisy
from tests.parallel.crew import pause


class Pausing(stoker.Callback):
    """The last rank asks for the pause, and counts in a state of its own."""

    count = 0

    def on_step(self, trial, step):
        self.count += trial.run.rank + 1
        (trial.run.output / f"count-{trial.run.rank}").write_text(str(self.count))
        if step in trial.params.get("pauses", ()) and trial.run.rank == trial.run.ranks - 1:
            pause(trial.run)

    def state_dict(self):
        return self.count

    def load_state_dict(self, state):
        self.count = state


class PausingNoisy(Noisy):
    def build_callbacks(self):
        return [Pausing()]


class Tally:
    """Depends on the order of the samples, and on each being there once."""

    def reset(self):
        self.targets = []

    def update(self, preds, target):
        self.targets += target.tolist()

    def compute(self):
        return sum(place * (1 + target) for place, target in enumerate(self.targets, start=1))


class Plain(stoker.Trial):
    """Nothing in it depends on how a batch is cut. With batches of 8, the last leaves ranks empty."""

    def build_model(self):
        return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))

    def build_data(self):
        return Jittered(self.params.get("samples", 26)), Jittered(17), Jittered(9)

    def defaults(self):
        optimizer = {"name": "sgd", "lr": 0.1, "weight_decay": 0.01}
        return {"batch_size": 8, "epochs": 3, "optimizer": optimizer, "schedule": {"name": "cosine"}}

    def build_metrics(self):
        return {"tally": Tally()}

    def build_callbacks(self):
        return [Pausing()]

    def scores(self, model, inputs):
        return model(inputs)

    def step(self, model, batch):
        inputs, labels = batch
        scores = self.scores(model, inputs)
        return {"loss": functional.cross_entropy(scores, labels), "preds": scores, "target": labels}


class Branching(Plain):
    """One layer is reached only by rare samples, one by none, and one gets its gradient in two parts."""

    def build_model(self):
        layers = {name: nn.Linear(8, 8) for name in ("first", "twice", "rare", "never")}
        return layers | {"head": nn.Linear(8, 2)}

    def scores(self, model, inputs):
        hidden = model["first"](inputs)
        for _ in range(2):
            hidden = checkpoint(model["twice"], hidden, use_reentrant=self.training).tanh()
        if (is_rare := inputs[:, :1] > 1.2).any():
            hidden = hidden + is_rare * model["rare"](inputs)
        return model["head"](hidden)


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, count):
        self.samples = Jittered(count)

    def __iter__(self):
        return (self.samples[index] for index in range(len(self.samples)))


class Streaming(Plain):
    def build_data(self):
        return Stream(26), Stream(16)

    def defaults(self):
        return {**super().defaults(), "schedule": "fixed"}


class TwoOptimizers(Plain):
    def build_optimizers(self, model):
        return {name: self.make_optimizer(model[place].parameters()) for name, place in (("body", 0), ("head", 2))}

    def update(self, model, optimizers, batch):
        self.optimize(optimizers["body"], self.step(model, batch)["loss"])
        optimizers["head"].zero_grad()
        (loss := self.step(model, batch)["loss"]).backward()
        optimizers["head"].step()
        return {"loss": loss}


class Cramped(Plain):
    """One rank runs out of memory in the middle of a backward pass."""

    def scores(self, model, inputs):
        def run_out(_):
            raise torch.OutOfMemoryError("CUDA out of memory")

        hidden = model[0](inputs)
        if self.training and self.run.rank == 1 and self.run.step >= 3 and len(inputs) > 2:
            hidden.register_hook(run_out)
        return model[1:](hidden)


class Noting(Plain):
    """Writes down the seed of each sample that it trains on, which stands for the sample and its epoch."""

    def prepare_batch(self, batch, seeds):
        if self.training:
            with (self.run.output / "seen").open("a") as file:
                file.write(json.dumps([self.run.rank, self.run.step, seeds.tolist()]) + "\n")
        return batch
