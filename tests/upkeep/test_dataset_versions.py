"""A version's number stands for one content, for good."""

import sys

import pytest
from sqlalchemy import select

from stoker.control import datasets
from stoker.control.control import Control
from stoker.datasets.images import formats
from stoker.datasets.importer import import_dataset
from stoker.runtime.errors import NotFoundError
from stoker.server.datasets import source
from stoker.server.datasets.views import dataset_detail
from stoker.server.people.person import Person
from stoker.server.runs.intake import submit
from stoker.spec.data import DataSpec
from stoker.store import mirror
from stoker.store.find import find_dataset
from stoker.store.tables import JobRow, RunRow
from stoker.upkeep.rebuild import rebuild
from tests.control.test_ticks import control  # noqa: F401
from tests.datasets.test_pixels import QUARTERS, heic
from tests.lab import Lab

ANN = Person("ann", "admin")


def add(control, folder, **options):  # noqa: F811
    """Imports in this process what the job would."""
    spec = DataSpec.parse({"path": str(folder), **options})
    with control.edit() as edit:
        row = source.Source.look_at(control.home, ANN, spec).register(edit, "pets")
        if job := row.job and edit.session.get(JobRow, row.job):
            import_dataset(spec, control.home.datasets / row.id, previous=None, progress=lambda *_: None)
            job.state, job.ended = "finished", edit.now
            datasets.import_ended(edit, job)
    return row


def remove(control, reference):  # noqa: F811
    with control.edit() as edit:
        datasets.remove(edit, reference)


def rebuilt(control):  # noqa: F811
    with control.database() as session:
        session.get_bind().dispose()
    for path in control.home.path.glob("stoker.db*"):
        path.unlink()
    rebuild(control.home)
    return Control(control.home, control.launcher)


def test_a_deleted_versions_number_is_never_used_again(control, tmp_path):  # noqa: F811
    folder = Lab(tmp_path).images("pets")
    assert [add(control, folder, seed=seed).version for seed in (1, 2)] == [1, 2]
    remove(control, "pets@2")
    assert add(control, folder, seed=2).version == 3
    remove(control, "pets")
    control = rebuilt(control)
    assert add(control, folder).version == 4
    with control.database() as session, pytest.raises(NotFoundError, match="Version 2 of pets has been deleted"):
        find_dataset(session, "pets@2")


def test_without_the_mirror_the_numbers_that_runs_cite_hold(control, tmp_path):  # noqa: F811
    folder = Lab(tmp_path).images("pets")
    *_, kept, _ = (add(control, folder, seed=seed) for seed in (1, 2, 3))
    for version in (2, 3):
        submit(control, ANN, {"spec": {"data": f"pets@{version}"}})
    with control.edit() as edit:
        for run in edit.session.scalars(select(RunRow)):
            edit.move(run, "cancelled")
    for version in (1, 3):
        remove(control, f"pets@{version}")
    mirror.of_lab(control.home).path.unlink()
    control = rebuilt(control)
    with control.database() as session:
        assert find_dataset(session, "pets@2").id == kept.id
    assert add(control, folder).version == 4


def test_files_that_lacked_their_reader_are_imported_once_it_is_there(control, tmp_path, monkeypatch):  # noqa: F811
    folder = Lab(tmp_path).images("pets")
    (folder / "dark/phone.heic").write_bytes(heic(QUARTERS))
    formats._register_heif.cache_clear()
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "pillow_heif", None)
        first, again = add(control, folder), add(control, folder)
    later, unchanged = add(control, folder), add(control, folder)
    assert [each.version for each in (first, again, later, unchanged)] == [1, 1, 2, 2]
    assert [len(dataset_detail(control, each)["skipped"]) for each in (first, later)] == [1, 0]
