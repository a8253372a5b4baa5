"""A trained model as one file to take away."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn

from stoker.datasets.exported_history import history_entry
from stoker.datasets.images.exported import in_words
from stoker.models.familiarity import FAMILIARITY_KEY
from stoker.models.families import METADATA_KEY
from stoker.models.onnx_files import Runner, write_onnx
from stoker.models.vision.inputs import to_unit
from stoker.models.vision.trained import Trained
from stoker.training.weights import copy_weights

_USAGE = """\
import json, sys
import onnxruntime, stoker

model, *files = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
metadata = session.get_modelmeta().custom_metadata_map
for file in files:
    ({gives},) = session.run(None, {{"images": stoker.prepare_image(file, metadata["stoker"])}})
    print(json.dumps(dict(zip(json.loads(metadata["{noun}"]), {gives}[0].tolist()))))
"""


def export_bundle(trained: Trained, target: Path) -> None:
    # In the header, so that the file's tensors are the network's and no more.
    familiar = {FAMILIARITY_KEY: trained.familiarity.dumps()} if trained.familiarity else {}
    entries = {**_metadata(trained), **familiar, **history_entry(trained.source), "format": "pt"}
    save_file(copy_weights(trained.model)[0], target, entries)


def export_onnx(trained: Trained, target: Path, samples: NDArray[np.uint8]) -> float:
    """Returns the largest difference from the trained model, on `samples`."""
    head, example = trained.head, _as_input(samples[:1].repeat(2, axis=0))
    _, channels, size, _ = example.shape
    usage = _USAGE.format(noun=head.target.noun, gives=head.gives)

    def difference(run: Runner) -> float:
        differences = [
            run({"images": _as_input(batch)})[0] - head.finish()(trained.outputs(batch)).numpy()
            for batch in (samples, samples[:1])
        ]
        return float(np.abs(np.concatenate(differences) / head.tolerance()).max())

    return write_onnx(
        nn.Sequential(trained.normalize, trained.model, head.finish()),
        target,
        name=trained.metadata.network.name,
        example={"images": example},
        axes=["batch"],
        outputs=[head.gives],
        doc=f"Takes float32 images of shape [batch, {channels}, {size}, {size}], {'RGB' if channels == 3 else 'grey'}, "
        f"from 0 to 1. Returns {head.gives}, in the order of the metadata entry '{head.target.noun}'. "
        f"{in_words(trained.metadata.preparation)} This does all that `stoker predict` does to a file:\n\n{usage}",
        metadata={**_metadata(trained), "usage": usage},
        difference=difference,
        branches_alike=not trained.metadata.network.is_code,
    )


def _as_input(pixels: NDArray[np.uint8]) -> Tensor:
    return to_unit(torch.tensor(pixels)).clone(memory_format=torch.contiguous_format)


def _metadata(trained: Trained) -> dict[str, str]:
    return {**trained.head.export_entries(), METADATA_KEY: trained.metadata.dumps()}
