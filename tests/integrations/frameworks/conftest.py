import os

import pytest

from stoker.runtime.start import current

pytest.register_assert_rewrite("tests.integrations.frameworks.pausing")
os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1", KERAS_BACKEND="torch")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """For training in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STOKER_HOME", str(tmp_path / "own-home"))
    yield
    if run := current():
        run.close()
