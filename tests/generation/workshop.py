"""Runs and jobs of language models in this process."""

import json
import zipfile
from types import SimpleNamespace

from stoker.datasets.families import open_dataset, survey
from stoker.datasets.importer import import_dataset
from stoker.models.generation import family
from stoker.runtime.folders import new_id
from stoker.runtime.journal import read_journal
from stoker.spec.run import Spec
from tests.vision.studio import Studio

# Enough for a tiny model to learn the colours.
LEARNS = {
    "steps": 80,
    "batch_size": 8,
    "optimizer": {"lr": 0.004},
    "validate_every": "40 steps",
    "precision": "float32",
}


class Workshop(Studio):
    family = family

    def dataset(self, data, previous=None):
        spec = Spec.parse({"data": data if isinstance(data, dict) else str(data)}).data
        folder = self.home.datasets / survey(spec).id
        if not folder.exists():
            import_dataset(spec, folder, previous=previous, progress=lambda *_: None)
        return open_dataset(folder)

    def trained(self, run_id, which="best"):
        return self.family.open_model(self.home.run(run_id).checkpoints, which)

    def events(self, run_id, kind):
        journals = sorted(self.home.run(run_id).path.glob("attempts/*/journal"))
        return [record for path in journals for record, _ in read_journal(path, 0) if record["kind"] == kind]

    def tested(self, run_id):
        series = (each for record in self.events(run_id, "points") for each in record["series"].items())
        return {name: points[-1] for name, points in series if name.startswith("test/")}

    def notices(self, run_id):
        return "\n".join(each["message"] for each in self.events(run_id, "notice"))

    def job(self, kind, run_id, **request):
        """Its result, and the folder of what it wrote."""
        folder = self.home.job(new_id())
        folder.output.mkdir(parents=True)
        run = SimpleNamespace(output=folder.output, attempt=folder.attempt(1))
        return getattr(self.family, kind)(self.trained(run_id), run, request, lambda *_: None), folder.output

    def evaluate(self, run_id, **request):
        own = self.home.run(run_id).read_record().dataset
        return self.job("evaluate", run_id, **{"dataset": own, "learnt_from": own, "split": None, **request})[0]

    def predict(self, run_id, *texts, files=()):
        inputs = [{"path": str(path), "name": path.name} for path in files]
        _, output = self.job("predict", run_id, texts=texts, inputs=inputs, file="answers.jsonl")
        return list(map(json.loads, (output / "answers.jsonl").read_text().splitlines()))

    def export(self, run_id, kind):
        _, output = self.job("export", run_id, format=kind, file="model.zip")
        with zipfile.ZipFile(output / "model.zip") as archive:
            archive.extractall(output / "model")
        return output / "model"
