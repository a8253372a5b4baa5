"""`python -m stoker.worker.predictor SECONDS`: keeps one model in memory, and answers a line of JSON with another.

It exits when its input closes, or after that many seconds without a question.
"""

import json
import os
import select
import sys
import traceback
from pathlib import Path
from typing import Any, cast

from stoker.models.families import Family, family_of_dataset, family_of_model, require_input
from stoker.models.text.hub import using_token
from stoker.runtime.checkpoints import Checkpoints
from stoker.runtime.errors import NotFoundError, StokerError
from stoker.spec.augment import AugmentSpec
from stoker.spec.model import ModelSpec
from stoker.training.devices import CPU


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
            self._held = None
            family = family_of_model(source, which)
            self._held = version, family, family.open_model(source, which, CPU)
        return self._held[1:]


def main(idle_seconds: float) -> None:
    # A user's network may print.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    answerer = Answerer()
    while select.select([sys.stdin], [], [], idle_seconds)[0] and (line := sys.stdin.readline()):
        try:
            question = json.loads(line)
            with using_token(question.get("token")):
                reply = {"answer": answerer.answer(question)}
        except StokerError as error:
            reply = {"error": str(error), "missing": isinstance(error, NotFoundError)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"The model failed: {error!r:.300}. The server's log has the trace.", "missing": False}
        print(json.dumps(reply), file=answers, flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
