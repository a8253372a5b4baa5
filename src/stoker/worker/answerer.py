"""Answers the warm predictor's questions, and holds the model that was last asked about."""

import gc
from pathlib import Path
from typing import Any, cast

from stoker.models.families import Family, family_of_dataset, family_of_model, require_input
from stoker.runtime.checkpoints import Checkpoints
from stoker.spec.augment import AugmentSpec
from stoker.spec.model import ModelSpec
from stoker.training.devices import CPU
from stoker.worker.startup import uncollected


class Answerer:
    def __init__(self) -> None:
        self._held: tuple[object, Family, Any] | None = None

    def answer(self, question: dict[str, Any]) -> Any:
        if question["kind"] == "augment":
            augment = AugmentSpec.parse(question["augment"])
            folder = Path(question["folder"])
            return cast(Any, family_of_dataset(folder)).preview_augmentation(folder, augment, question["seed"])
        if question["kind"] == "tokens":
            from stoker.models.generation.preview import preview_example

            base = ModelSpec.parse(question["model"])
            return preview_example(Path(question["folder"]), question["split"], question["index"], base)
        family, model = self._model(Path(question["model"]["source"]), question["model"]["which"])
        require_input(family, "text" if "text" in question else "image")
        return family.answer(model, question)

    def _model(self, source: Path, which: str) -> tuple[Family, Any]:
        # A run that is training has a new best now and then, and a bundle can be written again.
        version = (source, source.stat().st_mtime_ns) if source.is_file() else Checkpoints(source).select(which)
        if not self._held or self._held[0] != version:
            is_replaced, self._held = bool(self._held), None
            if is_replaced:
                # The last model is among the objects that collections leave out.
                gc.unfreeze()
                gc.collect()
            with uncollected():
                family = family_of_model(source, which)
                self._held = version, family, family.open_model(source, which, CPU)
        return self._held[1:]
