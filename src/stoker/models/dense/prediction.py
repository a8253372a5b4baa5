"""Answers for image files, one at a time. Masks and drawings travel within them, and the client makes files of them."""

from base64 import b64encode
from io import BytesIO
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from stoker.datasets.dense.labels import DenseTarget
from stoker.datasets.dense.overlays import draw, legend
from stoker.datasets.images.formats import ImageFile
from stoker.datasets.images.pixels import UnreadableImage
from stoker.models.dense.head import Shape
from stoker.models.dense.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.tasks.registry import part

_SHOWN_SIDE = 900


def predict(trained: Trained, path: str, file: ImageFile, *, in_full: bool = False) -> dict[str, Any]:
    """`in_full` adds a drawing, and the image's part of a COCO file. A file that cannot be read gets an `error`."""
    head = trained.head
    known = {"path": path, "task": head.target.task}
    try:
        pixels, original = trained.metadata.scaling.read_scaled(file)
    except UnreadableImage as error:
        return {**known, **part(head.target.task, "answers").NO_ANSWER, "error": str(error)}
    finding = trained.find(pixels, original)
    answer = {**known, "width": original[1], "height": original[0], **head.answer(finding)}
    files = {f"{key}.png": content for key, content in head.files(finding).items()}
    if in_full:
        # It is as large as the original, even where the model's images were shrunk.
        side = max(original) if pixels.shape[:2] != original else None
        files["drawn.jpg"] = _drawn(trained, pixels, finding, original, side, "JPEG")
        answer["coco"] = {"categories": head.names, "annotations": head.annotations(finding)}
    return answer | ({"files": {key: b64encode(content).decode() for key, content in files.items()}} if files else {})


def inspect(trained: Trained, path: str, file: ImageFile) -> dict[str, Any]:
    try:
        pixels, original = trained.metadata.scaling.read_scaled(file)
    except UnreadableImage as error:
        raise StokerError(f"{path} cannot be read as an image: {error}. Give another file.") from None
    finding = trained.find(pixels, original)
    answer = trained.head.answer(finding)
    picture = b64encode(_drawn(trained, pixels, finding, original, _SHOWN_SIDE, "PNG")).decode()
    shown = {"outputs": trained.head.ranking(answer), "picture": picture, "grad_cam": None, "layers": []}
    key = legend(trained.head.names, masks=cast(DenseTarget, trained.head.target).has_masks, ignores=False)
    return {"path": path, "task": trained.head.target.task, "step": trained.step, **answer, **shown, "legend": key}


def _drawn(
    trained: Trained, pixels: NDArray[np.uint8], finding: Any, original: Shape, side: int | None, kind: str
) -> bytes:
    overlay = trained.head.overlay(finding, original, (pixels.shape[0], pixels.shape[1]))
    draw(pixels, names=trained.head.names, side=side, **overlay._asdict()).save(file := BytesIO(), kind, quality=90)
    return file.getvalue()
