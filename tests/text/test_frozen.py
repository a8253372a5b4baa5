import shutil
from dataclasses import replace

import pytest

from stoker.models.text import fitting, trial
from stoker.runtime.checkpoints import FROZEN_WEIGHTS
from stoker.runtime.folds import Fold, fold_id
from stoker.training import frozen_weights
from tests.text.tiny import write_encoder
from tests.vision.test_classifier import same
from tests.vision.test_frozen_weights import damage_frozen


@pytest.fixture(autouse=True)
def no_kept_features(desk):
    shutil.rmtree(desk.home.features, ignore_errors=True)


def test_folds_share_one_pass_and_one_file_of_the_encoder(desk, topics, encoder, monkeypatch):
    monkeypatch.setattr(frozen_weights, "LEAST_BYTES", 1)
    passes, features_of = [], trial.features_of
    monkeypatch.setattr(trial, "features_of", lambda *given: passes.append(given) or features_of(*given))

    def train(fold):
        passes.clear()
        folder = desk.home.run(desk.submit(topics, model={"name": encoder, "freeze": True}, steps=2))
        record = folder.read_record()
        folder.write_record(replace(record, dataset=fold_id(record.dataset, Fold(fold, 3))))
        assert desk.attempt(folder.id).scores["test/accuracy"] > 0.6
        if fold == 2:
            damage_frozen(folder.path)
        assert len(desk.predict(folder.id, "any text")) == 1
        return len(passes), {file.stat().st_ino for file in folder.path.rglob(FROZEN_WEIGHTS)}

    (first, files), second = train(1), train(2)
    assert first and len(files) == 1 and second == (0, files)


def test_a_second_run_starts_from_the_last_layer_that_the_first_one_fitted(desk, topics, encoder, monkeypatch):
    fits, fit_output = [], fitting.fit_output
    monkeypatch.setattr(fitting, "fit_output", lambda *given, **more: fits.append(fit_output(*given, **more)))
    model = {"name": encoder, "freeze": True}
    first, second = (desk.prepare(topics, model=model, seed=seed).network.output for seed in (1, 2))
    assert len(fits) == 1 and first.weight.any() and same(first.state_dict(), second.state_dict())


@pytest.mark.parametrize("kind", ["distilbert", "mpnet"])
def test_runs_of_other_seeds_share_an_encoder_that_gets_a_new_layer(desk, topics, tmp_path, kind):
    model = {"name": write_encoder(tmp_path, kind), "freeze": True}
    first, second = (desk.prepare(topics, model=model, seed=seed).network.transformer for seed in (1, 2))
    assert same(first.state_dict(), second.state_dict())
