import pytest

from tests.vision.studio import Studio, write_shapes


@pytest.fixture(scope="session")
def _studio(tmp_path_factory):
    return Studio(tmp_path_factory.mktemp("studio"))


@pytest.fixture
def studio(_studio, monkeypatch):
    monkeypatch.setenv("STOKER_HOME", str(_studio.home.path))
    return _studio


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def learned(_studio, shapes):
    """A finished run that knows the shapes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_studio.home.path))
        return _studio.train(shapes, epochs=8, batch_size=8)
