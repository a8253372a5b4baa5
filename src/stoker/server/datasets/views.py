"""A dataset's row, and its packed files, as the API's shapes."""

from stoker.api.datasets import DatasetDetail, DatasetView
from stoker.control.control import Control
from stoker.datasets.chats.dataset import ChatDataset
from stoker.datasets.families import open_dataset
from stoker.datasets.packed import PackedDataset
from stoker.datasets.version import DatasetVersion
from stoker.store.tables import DatasetRow


def dataset_view(control: Control, row: DatasetRow) -> DatasetView:
    packed = _packed(control, row)
    return {
        "id": row.id,
        "name": row.name,
        "version": row.version,
        "source": row.source,
        "added": row.added,
        "user": row.user,
        "job": row.job,
        "task": packed.target.task if packed else None,
        "input": packed.input if packed else "image",
        "target": packed.target.summary if packed else "",
        "classes": packed.classes if packed else [],
        "counts": packed.counts if packed else {},
    }


def dataset_detail(control: Control, row: DatasetRow) -> DatasetDetail:
    packed = _packed(control, row)
    return {
        **dataset_view(control, row),
        "templated": isinstance(packed, ChatDataset),
        "size": packed.preparation.size if isinstance(packed, PackedDataset) else None,
        "channels": packed.preparation.channels if isinstance(packed, PackedDataset) else None,
        "skipped": [{"path": each["path"], "reason": each["reason"]} for each in packed.skipped] if packed else [],
        "duplicates": packed.duplicates if packed else [],
        "near_duplicates": packed.near_duplicates if packed else [],
        "notes": packed.notes if packed else [],
        "blocks": packed.blocks() if packed else [],
    }


def _packed(control: Control, row: DatasetRow) -> DatasetVersion | None:
    return None if row.job else open_dataset(control.home.datasets / row.id)
