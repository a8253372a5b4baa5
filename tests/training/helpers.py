from collections import defaultdict

import torch
from safetensors.torch import load_file

import stoker
from stoker.runtime.folders import Home
from stoker.runtime.journal import read_journal


class Line(stoker.Trial):
    """Ten samples of a linear function."""

    def build_model(self):
        return torch.nn.Linear(3, 1)

    def build_data(self):
        inputs = torch.randn(10, 3, generator=torch.Generator().manual_seed(0))
        data = torch.utils.data.TensorDataset(inputs, inputs.sum(1, keepdim=True))
        return data, data

    def step(self, model, batch):
        return {"loss": torch.nn.functional.mse_loss(model(batch[0]), batch[1])}


def records(run_id, kind):
    folder = Home().run(run_id)
    journals = (folder.attempt(number).journal for number in folder.attempt_numbers())
    return [record for journal in journals for record, _ in read_journal(journal) if record["kind"] == kind]


def curves(run_id):
    """For each metric, its value at each step. A step that was done again counts as it was done last."""
    found = defaultdict(dict)
    for record in records(run_id, "points"):
        for name, flat in record["series"].items():
            if not name.startswith("speed/"):
                found[name].update(zip(flat[::3], flat[2::3], strict=True))
    return dict(found)


def final_weights(fitted):
    return load_file(fitted.checkpoint / "model.safetensors")


def newest_run():
    return max(Home().runs.iterdir(), key=lambda path: (path / "run.json").stat().st_mtime_ns).name
