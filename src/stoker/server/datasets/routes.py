"""Importing, listing and removing datasets."""

from fastapi import APIRouter
from sqlalchemy import select

from stoker.api.datasets import DatasetDetail, DatasetRequest, DatasetView
from stoker.control import datasets
from stoker.runtime.errors import StokerError
from stoker.server.context import Asker, Controlling, Reading
from stoker.server.datasets.source import Source
from stoker.server.datasets.views import dataset_detail, dataset_view
from stoker.spec.data import DataSpec
from stoker.store.find import find_dataset
from stoker.store.tables import DatasetRow

router = APIRouter(prefix="/api/datasets")


@router.get("")
def list_datasets(control: Controlling, session: Reading) -> list[DatasetView]:
    """Every version, newest first."""
    return [dataset_view(control, row) for row in session.scalars(select(DatasetRow).order_by(DatasetRow.added.desc()))]


@router.post("", status_code=201)
def add_dataset(request: DatasetRequest, control: Controlling, person: Asker) -> DatasetDetail:
    """Answers at once. While `job` is set, the import is still going on."""
    if (spec := DataSpec.parse(request["data"])).folds:
        raise StokerError("folds: belongs to a run, not to an import. Give it as in `stoker train NAME data.folds=5`.")
    source = Source.look_at(control.home, person, spec)
    with control.edit() as edit:
        row = source.register(edit, request.get("name"))
    return dataset_detail(control, row)


@router.get("/{dataset}")
def get_dataset(dataset: str, control: Controlling, session: Reading) -> DatasetDetail:
    return dataset_detail(control, find_dataset(session, dataset))


@router.delete("/{dataset}")
def remove_dataset(dataset: str, control: Controlling, person: Asker) -> DatasetView:
    with control.edit() as edit:
        view = dataset_view(control, find_dataset(edit.session, dataset))
        person.require_owner(view["user"], f"The dataset {view['name']}")
        datasets.remove(edit, dataset)
    return view
