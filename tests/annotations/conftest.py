import itertools

import pytest

from stoker.datasets.families import open_dataset, survey
from stoker.datasets.importer import import_dataset
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.datasets.conftest import source  # noqa: F401


@pytest.fixture
def imported(tmp_path):
    """Imports as the server does: a survey settles the task, and the import is given it."""
    numbers = itertools.count()

    def run(path, previous=None, **options):
        target, spec = tmp_path / f"version{next(numbers)}", DataSpec.parse({"path": str(path), **options})
        spec = spec.model_copy(update={"task": survey(spec).task})
        import_dataset(spec, target, previous=previous and previous.folder, progress=lambda done, total: None)
        return open_dataset(target)

    return run


@pytest.fixture
def refusal(imported):
    def run(path, **options):
        with pytest.raises(StokerError) as caught:
            imported(path, **options)
        return str(caught.value)

    return run
