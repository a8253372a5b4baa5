"""A trained model as one file to take away."""

import json
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn

from stoker.models.familiarity import FAMILIARITY_KEY
from stoker.models.families import METADATA_KEY
from stoker.models.vision.inputs import to_unit
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.training.weights import copy_weights

# The most that any result may differ between onnxruntime and PyTorch, in the unit that its head names.
TOLERANCE = 1e-3
_OR_A_BUNDLE = "Export to a .safetensors file instead."


def export_bundle(trained: Trained, target: Path) -> None:
    # In the header, so that the file's tensors are the network's and no more.
    familiar = {FAMILIARITY_KEY: trained.familiarity.dumps()} if trained.familiarity else {}
    save_file(copy_weights(trained.model)[0], target, {**_metadata(trained), **familiar, "format": "pt"})


def export_onnx(trained: Trained, target: Path, samples: NDArray[np.uint8]) -> float:
    """Returns the largest difference from the trained model, on `samples`."""
    whole = nn.Sequential(trained.normalize, trained.model, trained.head.finish()).eval()
    # The exporter would take a batch of one for a constant.
    example = _as_input(samples[:1].repeat(2, axis=0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=["images"],
                output_names=[trained.head.gives],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise StokerError(
            f"{trained.metadata.network.name} cannot be written as ONNX: {cause:.300}. {_OR_A_BUNDLE}"
        ) from error
    assert program
    _, channels, size, _ = example.shape
    program.model.doc_string = (
        f"Takes float32 images of shape [batch, {channels}, {size}, {size}], {'RGB' if channels == 3 else 'grey'}, "
        f"from 0 to 1. Returns {trained.head.gives}, in the order of the metadata entry '{trained.head.target.noun}'."
    )
    program.model.metadata_props.update(_metadata(trained))
    for node in program.model.graph.all_nodes():
        # Stack traces, with the paths of this machine.
        node.metadata_props.clear()
    program.save(target, external_data=False)
    difference = _largest_difference(trained, target, samples)
    if not difference <= TOLERANCE:
        target.unlink()
        raise StokerError(
            f"As ONNX, {trained.metadata.network.name} gives {trained.head.gives} that differ from the trained "
            f"model's by {difference:.2g}, past the limit of {TOLERANCE}. {_OR_A_BUNDLE}"
        )
    return difference


def _largest_difference(trained: Trained, file: Path, samples: NDArray[np.uint8]) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    differences = [
        session.run(None, {"images": _as_input(batch).numpy()})[0]
        - trained.head.finish()(trained.outputs(batch)).numpy()
        for batch in (samples, samples[:1])
    ]
    return float(np.abs(np.concatenate(differences) / trained.head.tolerance()).max())


def _as_input(pixels: NDArray[np.uint8]) -> Tensor:
    return to_unit(torch.tensor(pixels)).clone(memory_format=torch.contiguous_format)


def _metadata(trained: Trained) -> dict[str, str]:
    target = trained.metadata.target
    return {target.noun: json.dumps(target.names), METADATA_KEY: trained.metadata.dumps()}
