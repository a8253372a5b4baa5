"""Runs and jobs of text classifiers in this process."""

from stoker.models.text import family
from tests.generation.workshop import Workshop

LEARNS = {"epochs": 8, "batch_size": 16, "validate_every": "4 epochs", "optimizer": {"lr": 0.002}}


class Desk(Workshop):
    family = family

    def export_file(self, run_id, kind):
        result, output = self.job("export", run_id, format=kind, file=f"model.{kind}", dataset=None)
        return output / result["file"]
