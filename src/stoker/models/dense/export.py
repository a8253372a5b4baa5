"""A trained dense model as one file to take away."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from stoker.datasets.dense.framing import PADDING
from stoker.datasets.exported_history import history_entry
from stoker.models.dense.networks import outputs_of, takes_one_size
from stoker.models.dense.recipes import GRAIN
from stoker.models.dense.trained import Trained
from stoker.models.families import METADATA_KEY
from stoker.models.onnx_files import Runner, write_onnx
from stoker.models.vision.inputs import to_unit
from stoker.runtime.errors import StokerError
from stoker.training.weights import copy_weights


def export_bundle(trained: Trained, target: Path) -> None:
    entries = {**_metadata(trained), **history_entry(trained.source), "format": "pt"}
    save_file(copy_weights(trained.model)[0], target, entries)


def export_onnx(trained: Trained, target: Path, tiles: NDArray[np.uint8]) -> float:
    """Returns the largest difference from the trained model on `tiles`. That of a place is a share of the tile."""
    if not takes_one_size(trained.metadata.network.name):
        # Some backbones compute with their input's sides in ways that the exporter cannot follow.
        with suppress(StokerError):
            return _write(trained, target, tiles, any_size=True)
    return _write(trained, target, tiles, any_size=False)


def _write(trained: Trained, target: Path, tiles: NDArray[np.uint8], *, any_size: bool) -> float:
    head, framing = trained.head, trained.metadata.framing
    _, height, width, channels = tiles.shape
    batches = [tiles, tiles[:1]] + [np.tile(tiles[-1:], (1, 2, 1, 1))[:, 7:, : width // 2 + 5]] * any_size

    def expected(batch: NDArray[np.uint8]) -> tuple[Tensor, ...]:
        _, rows, columns, _ = batch.shape
        whole = np.pad(batch, ((0, 0), (0, -rows % GRAIN), (0, -columns % GRAIN), (0, 0)), constant_values=PADDING)
        return _cut(head.finish(trained.outputs(whole), (whole.shape[1], whole.shape[2])), rows, columns)

    def difference(run: Runner) -> float:
        return max(
            float(np.abs(theirs - ours.numpy()).max() / max(1, float(ours.abs().max()), (name == "boxes") * height))
            for batch in batches
            for name, theirs, ours in zip(head.gives, run({"images": _as_input(batch)}), expected(batch), strict=True)
        )

    scaling = f"so that its longer side is {framing.side} pixels" if framing.side else f"by {framing.scale:.6g}"
    sizes = "Other heights and widths work too." if any_size else "Pad below and on the right with the grey 114/255."
    return write_onnx(
        _Whole(trained, any_size),
        target,
        name=trained.metadata.network.name,
        example={"images": _as_input(batches[-1 if any_size else 1].repeat(2, axis=0))},
        axes=["batch", None, "height", "width"] if any_size else ["batch"],
        outputs=head.gives,
        doc=f"Takes float32 tiles of shape [batch, {channels}, {height}, {width}], "
        f"{'RGB' if channels == 3 else 'grey'}, from 0 to 1. {sizes} Scale an upright image {scaling}, "
        "and cut a large one into overlapping tiles; "
        f"`stoker.prepare_tiles(file, metadata['stoker'])` does both. {head.about_outputs} "
        "Classes are in the order of the metadata entry 'classes'.",
        metadata=_metadata(trained),
        difference=difference,
        branches_alike=not any_size and not trained.metadata.network.is_code,
    )


class _Whole(nn.Module):
    def __init__(self, trained: Trained, any_size: bool) -> None:
        super().__init__()
        self.normalize, self.model = trained.normalize, trained.model
        self._finish, self._any_size = trained.head.finish, any_size

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        rows, columns = images.shape[2:]
        if self._any_size:
            down, across = ((side + GRAIN - 1) // GRAIN * GRAIN - side for side in (rows, columns))
            images = functional.pad(images, (0, across, 0, down), value=PADDING / 255)
        outputs = outputs_of(self.model(self.normalize(images)))
        return _cut(self._finish(outputs, (images.shape[2], images.shape[3])), rows, columns)


def _cut(results: tuple[Tensor, ...], rows: int, columns: int) -> tuple[Tensor, ...]:
    """Maps of pixels lose those of the padding."""
    return tuple(each[..., :rows, :columns] if each.dim() == 4 else each for each in results)


def _as_input(pixels: NDArray[np.uint8]) -> Tensor:
    return to_unit(torch.tensor(pixels)).clone(memory_format=torch.contiguous_format)


def _metadata(trained: Trained) -> dict[str, str]:
    threshold = {} if trained.head.threshold is None else {"threshold": str(trained.head.threshold)}
    return {"classes": json.dumps(trained.head.names), **threshold, METADATA_KEY: trained.metadata.dumps()}
