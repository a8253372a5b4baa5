import pytest

from tests.dense.scenes import OWN, write_scenes
from tests.vision.conftest import _studio, studio  # noqa: F401


@pytest.fixture(scope="session", params=["segmentation", "detection"])
def task(request):
    return request.param


@pytest.fixture(scope="session")
def scenes(task, tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"), task)


@pytest.fixture(scope="session")
def learned(_studio, scenes):  # noqa: F811
    """A finished run that knows the shapes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(scenes, **OWN, steps=80, batch_size=4, optimizer={"lr": 0.01}, validate_every="40 steps")
