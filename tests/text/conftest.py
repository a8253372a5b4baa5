import pytest

from tests.text.desk import LEARNS, Desk
from tests.text.tiny import rows, write_encoder, write_table


@pytest.fixture(scope="session")
def _desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("desk"))


@pytest.fixture
def desk(_desk, monkeypatch):
    monkeypatch.setenv("STOKER_HOME", str(_desk.home.path))
    return _desk


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("topics") / "topics.csv", rows())


@pytest.fixture(scope="session")
def knows_topics(_desk, topics, encoder):
    """The id of a finished run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_desk.home.path))
        return _desk.train(topics, model=encoder, **LEARNS).run.id
