"""A trained dense model as one file to take away."""

import json
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn

from stoker.models.dense.networks import outputs_of
from stoker.models.dense.trained import Trained
from stoker.models.families import METADATA_KEY
from stoker.models.onnx_files import Runner, write_onnx
from stoker.models.vision.inputs import to_unit
from stoker.training.weights import copy_weights


def export_bundle(trained: Trained, target: Path) -> None:
    save_file(copy_weights(trained.model)[0], target, {**_metadata(trained), "format": "pt"})


def export_onnx(trained: Trained, target: Path, tiles: NDArray[np.uint8]) -> float:
    """Returns the largest difference from the trained model on `tiles`. That of a place is a share of the tile."""
    head, framing = trained.head, trained.metadata.framing
    _, height, width, channels = tiles.shape

    def difference(run: Runner) -> float:
        return max(
            float(np.abs(theirs - ours.numpy()).max() / max(1, float(ours.abs().max()), (name == "boxes") * height))
            for batch in (tiles, tiles[:1])
            for name, theirs, ours in zip(
                head.gives,
                run({"images": _as_input(batch)}),
                head.finish(trained.outputs(batch), framing.tile),
                strict=True,
            )
        )

    scaling = f"so that its longer side is {framing.side} pixels" if framing.side else f"by {framing.scale:.6g}"
    return write_onnx(
        _Whole(trained),
        target,
        name=trained.metadata.network.name,
        example={"images": _as_input(tiles[:1].repeat(2, axis=0))},
        axes=["batch"],
        outputs=head.gives,
        doc=f"Takes float32 tiles of shape [batch, {channels}, {height}, {width}], "
        f"{'RGB' if channels == 3 else 'grey'}, from 0 to 1. Scale an upright image {scaling}. Pad a smaller one "
        "below and on the right with the grey 114/255, and cut a larger one into overlapping tiles; "
        f"`stoker.prepare_tiles(file, metadata['stoker'])` does both. {head.about_outputs} "
        "Classes are in the order of the metadata entry 'classes'.",
        metadata=_metadata(trained),
        difference=difference,
    )


class _Whole(nn.Module):
    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.normalize, self.model = trained.normalize, trained.model
        self._finish, self._tile = trained.head.finish, trained.metadata.framing.tile

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self._finish(outputs_of(self.model(self.normalize(images))), self._tile)


def _as_input(pixels: NDArray[np.uint8]) -> Tensor:
    return to_unit(torch.tensor(pixels)).clone(memory_format=torch.contiguous_format)


def _metadata(trained: Trained) -> dict[str, str]:
    threshold = {} if trained.head.threshold is None else {"threshold": str(trained.head.threshold)}
    return {"classes": json.dumps(trained.head.names), **threshold, METADATA_KEY: trained.metadata.dumps()}
