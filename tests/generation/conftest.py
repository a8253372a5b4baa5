from functools import cache

import pytest

from tests.generation import tiny
from tests.generation.workshop import Workshop


@pytest.fixture(scope="session")
def _workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("workshop"))


@pytest.fixture
def workshop(_workshop, monkeypatch):
    monkeypatch.setenv("STOKER_HOME", str(_workshop.home.path))
    return _workshop


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """Gives the folder of a tiny model, by its architecture and its template."""
    return cache(lambda *kind: tiny.save_model(tmp_path_factory.mktemp("model"), *kind))


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return tiny.write_rows(tmp_path_factory.mktemp("chats") / "colours.jsonl", tiny.colours())
