"""Looking at the texts of an imported dataset."""

from fastapi import APIRouter

from stoker.api.datasets import TextPage
from stoker.api.models import SplitName
from stoker.datasets.families import open_dataset
from stoker.datasets.text.store import TextVersion
from stoker.runtime.errors import NotFoundError
from stoker.server.datasets.browser_routes import Imported, Indices, Limit, Offset

router = APIRouter(prefix="/api")


@router.get("/datasets/{dataset}/{split}/texts")
def list_dataset_texts(
    folder: Imported,
    split: SplitName,
    label: str | None = None,
    index: Indices = None,
    offset: Offset = 0,
    limit: Limit = 60,
) -> TextPage:
    """Those of one class, or at the places in `index`, or else all, with the classes taking turns."""
    dataset = open_dataset(folder)
    if not isinstance(dataset, TextVersion):
        raise NotFoundError("This dataset holds images, not texts.")
    if label is not None and label not in dataset.classes:
        raise NotFoundError(f"The dataset has no class {label!r}.")
    return dataset.examples(split, label=label, indices=index or (), offset=offset, limit=limit)
