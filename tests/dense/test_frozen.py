from stoker.models.dense import family
from stoker.runtime.checkpoints import FROZEN_WEIGHTS
from stoker.training import frozen_weights
from tests.dense.scenes import write_scenes
from tests.dense.test_training import TIMM
from tests.vision.test_classifier import same
from tests.vision.test_frozen_weights import damage_frozen, publish


def test_a_frozen_backbone_is_stored_once_and_opens_with_the_rest(studio, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_weights, "LEAST_BYTES", 1)
    data = str(write_scenes(tmp_path / "scenes", "segmentation", 10))
    first = studio.train(data, **TIMM, steps=1, batch_size=2).run.id
    model = {"name": f"run:{first}", "freeze": True}
    runs = [studio.train(data, model=model, steps=1, batch_size=2, seed=seed).run for seed in (1, 2)]
    assert len({file.stat().st_ino for run in runs for file in run.checkpoints.path.rglob(FROZEN_WEIGHTS)}) == 1
    assert same(family.open_model(runs[1].checkpoints.path).model.state_dict(), studio.weights(runs[1].id))


def test_a_damaged_pretrained_backbone_is_made_again(studio, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_weights, "LEAST_BYTES", 1)
    publish(monkeypatch, tmp_path, "test_resnet")
    data, model = str(write_scenes(tmp_path / "scenes", "segmentation", 4)), {"name": "test_resnet", "freeze": True}
    run = studio.train(data, **TIMM | {"model": model | {"size": 64}}, steps=1, batch_size=2).run
    damage_frozen(run.checkpoints.path)
    family.open_model(run.checkpoints.path)
    assert not run.checkpoints.select().damage()
