"""Finding images to import, sending them, and looking at those that are imported."""

import shutil
from pathlib import Path
from typing import Annotated

import anyio
import numpy as np
from fastapi import APIRouter, Depends, Header, Query, Request

from stoker.api.browsing import Gallery, GalleryImage, Listing, StoredFile
from stoker.api.models import SplitName
from stoker.datasets.packed import PackedDataset
from stoker.datasets.thumbnails import thumbnail
from stoker.runtime.errors import ConflictError, NotFoundError, StokerError
from stoker.runtime.folders import new_id
from stoker.server.context import Controlling, Reading
from stoker.server.folders import listing
from stoker.store.find import find_dataset

router = APIRouter(prefix="/api")

# An archive lies beside what is unpacked from it and what is packed from that.
_COPIES = 3
_LONGEST_NAME = 255


def imported_folder(dataset: str, control: Controlling, session: Reading) -> Path:
    if (row := find_dataset(session, dataset)).job:
        raise ConflictError(f"{row.name} is still being imported. Its images can be seen when that has ended.")
    return control.home.datasets / row.id


Imported = Annotated[Path, Depends(imported_folder, scope="function")]


@router.get("/folders")
def list_folder(path: str | None = None) -> Listing:
    return listing(path)


@router.post("/files", status_code=201)
async def store_file(
    name: str, content_length: Annotated[int, Header(ge=0)], request: Request, control: Controlling
) -> StoredFile:
    """The body is the file, such as an archive of images. Only the server's disk limits its size."""
    if name in ("", ".", "..") or "/" in name or "\0" in name or len(name.encode()) > _LONGEST_NAME:
        raise StokerError(f"name: expected a file's name, such as flowers.zip, but found {name!r:.80}.")
    if _COPIES * content_length > (free := shutil.disk_usage(control.home.scratch).free):
        raise StokerError(
            f"{name} needs {_COPIES * content_length >> 20:,} MB on the server's disk to be imported, "
            f"and {free >> 20:,} MB are free. Free some space there."
        )
    folder = control.home.scratch / new_id()
    folder.mkdir()
    try:
        async with await anyio.open_file(folder / "incomplete.part", "wb") as file:
            async for part in request.stream():
                await file.write(part)
        # This also starts the hour after which the folder is tidied away.
        return {"path": str((folder / "incomplete.part").rename(folder / name))}
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@router.get("/datasets/{dataset}/{split}/images")
def list_dataset_images(
    folder: Imported,
    split: SplitName,
    label: str | None = None,
    index: Annotated[list[int] | None, Query(max_length=500)] = None,
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 60,
) -> Gallery:
    """Those of one class, or at the places in `index`, or else all, with the classes taking turns."""
    dataset = PackedDataset(folder)
    images = dataset.split(split)
    if index:
        places = np.array([each for each in index if 0 <= each < len(images)], dtype=int)
    elif label is None:
        by_class = images.labels.argsort(kind="stable")
        labels = images.labels[by_class]
        places = by_class[(np.arange(len(labels)) - labels.searchsorted(labels)).argsort(kind="stable")]
    elif label in dataset.classes:
        places = np.flatnonzero(images.labels == dataset.classes.index(label))
    else:
        raise NotFoundError(f"The dataset has no class {label!r}.")
    shown = places[offset:][:limit].tolist()
    paths = images.paths_at(shown)
    described: list[GalleryImage] = [
        {
            "index": at,
            "label": dataset.classes[images.labels[at]],
            "path": paths[at],
            "thumbnail": thumbnail(images.images[at]),
        }
        for at in shown
    ]
    return {"total": len(places), "images": described}
