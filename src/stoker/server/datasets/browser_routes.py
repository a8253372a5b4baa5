"""Finding images to import, and looking at those that are imported."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Query, Response
from PIL import Image

from stoker.api.listings import Gallery, GalleryImage, Listing
from stoker.api.models import SplitName
from stoker.datasets.dense import gallery
from stoker.datasets.dense.packed import DenseDataset
from stoker.datasets.families import open_dataset
from stoker.datasets.images.thumbnails import thumbnail
from stoker.datasets.packed import PackedDataset
from stoker.runtime.errors import ConflictError, NotFoundError
from stoker.runtime.folds import fold_id, moved_id, parse_fold_id, parse_moved_id
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.datasets.folders import listing
from stoker.store.find import find_dataset

router = APIRouter(prefix="/api")

_OVERLAY_SIDE, _ENLARGED_SIDE = 288, 1024


def imported_folder(dataset: str, control: Controlling, session: Reading) -> Path:
    if (row := find_dataset(session, dataset)).job:
        raise ConflictError(f"{row.name} is still being imported. Its images can be seen when that has ended.")
    return control.home.datasets / moved_id(fold_id(row.id, parse_fold_id(dataset)[1]), parse_moved_id(dataset)[1])


Imported = Annotated[Path, Depends(imported_folder, scope="function")]
Indices = Annotated[list[int] | None, Query(max_length=500)]
Offset = Annotated[int, Query(ge=0, le=10**12)]
Limit = Annotated[int, Query(ge=1, le=500)]


@router.get("/folders")
def list_folder(control: Controlling, person: Asker, path: str | None = None) -> Listing:
    return listing(control.home, person, path)


@router.get("/datasets/{dataset}/{split}/images")
def list_dataset_images(
    folder: Imported,
    split: SplitName,
    label: str | None = None,
    index: Indices = None,
    offset: Offset = 0,
    limit: Limit = 60,
) -> Gallery:
    """Those of one class, or at the places in `index`, or else all, with the classes taking turns."""
    dataset = _of_images(folder)
    if label is not None and label not in dataset.classes and not index:
        raise NotFoundError(f"The dataset has no class {label!r}.")
    if isinstance(dataset, DenseDataset):
        return _with_labels_drawn(dataset, split, label, index, slice(offset, offset + limit))
    images = dataset.split(split)
    if index:
        places = np.array([each for each in index if 0 <= each < len(images)], dtype=int)
    elif label is None and (not dataset.classes or images.labels.ndim > 1):
        places = np.arange(len(images))
    elif label is None:
        by_class = images.labels.argsort(kind="stable")
        labels = images.labels[by_class]
        places = by_class[(np.arange(len(labels)) - labels.searchsorted(labels)).argsort(kind="stable")]
    elif images.labels.ndim > 1:
        places = np.flatnonzero(images.labels[:, dataset.classes.index(label)])
    else:
        places = np.flatnonzero(images.labels == dataset.classes.index(label))
    shown = places[offset:][:limit].tolist()
    paths = images.paths_at(shown)
    described: list[GalleryImage] = [
        {
            "index": at,
            "label": dataset.target.caption(images.labels[at]),
            "path": paths[at],
            "thumbnail": thumbnail(images.images[at]),
        }
        for at in shown
    ]
    return {"total": len(places), "images": described}


@router.get("/datasets/{dataset}/images/{split}/{index}", response_class=Response)
def get_dataset_image(folder: Imported, split: SplitName, index: int, labels: bool = False) -> Response:
    """The stored image that an evaluation's index stands for, as a PNG. `labels` draws its boxes or its mask."""
    dataset = _of_images(folder)
    count = len(dataset.split(split))
    if not 0 <= index < count:
        raise NotFoundError(f"The {split} split has {count:,} images, so there is none at index {index}.")
    if isinstance(dataset, DenseDataset):
        image = gallery.drawn(dataset, dataset.split(split), index, _ENLARGED_SIDE, labels=labels)
    else:
        image = Image.fromarray(dataset.split(split).images[index].squeeze())
    image.save(file := BytesIO(), "PNG", compress_level=1)
    return Response(file.getvalue(), media_type="image/png")


def _of_images(folder: Path) -> PackedDataset | DenseDataset:
    if not isinstance(dataset := open_dataset(folder), PackedDataset | DenseDataset):
        raise NotFoundError("This dataset holds no images.")
    return dataset


def _with_labels_drawn(
    dataset: DenseDataset, split: str, label: str | None, index: list[int] | None, page: slice
) -> Gallery:
    images = dataset.split(split)
    places: Sequence[int] = range(len(images))
    if index:
        places = [at for at in index if at in places]
    elif label is not None:
        places = images.holding(dataset.classes.index(label))
    described: list[GalleryImage] = [
        {
            "index": at,
            "label": gallery.caption(dataset, amounts),
            "path": images.paths[at],
            "thumbnail": thumbnail(np.asarray(gallery.drawn(dataset, images, at, _OVERLAY_SIDE)), _OVERLAY_SIDE),
        }
        for at, amounts in zip(places[page], images.contents(places[page]), strict=True)
    ]
    return {"total": len(places), "images": described, "legend": dataset.legend()}
