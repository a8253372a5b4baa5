"""A run that starts from another's weights is scored only on what those have not learnt."""

import json
import shutil
from dataclasses import replace

import pytest
from safetensors.torch import save_file

from stoker.datasets.earlier_runs import settle_splits
from stoker.datasets.families import open_dataset, survey
from stoker.datasets.importer import import_dataset
from stoker.models.vision.export import export_bundle
from stoker.models.vision.trained import Trained
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json
from stoker.spec.run import Spec
from tests.dense.scenes import write_scenes
from tests.dense.test_training import TIMM
from tests.generation import tiny
from tests.generation.workshop import Workshop
from tests.text.tiny import rows, write_encoder, write_table
from tests.vision.studio import write_shapes
from tests.vision.test_classifier import same


def paths(studio, run, *splits):
    dataset = open_dataset(studio.home.datasets / studio.home.run(run).learnt_from)
    read = dataset.paths if dataset.input == "text" else lambda name: dataset.split(name).paths
    return {path for split in splits for path in read(split)}


def require_fair(studio, run, *earlier):
    assert paths(studio, run, "test")
    for each in earlier:
        assert not paths(studio, run, "val") & paths(studio, each, "train")
        assert not paths(studio, run, "test") & paths(studio, each, "train", "val")


def test_other_splits_of_the_same_images_do_not_leak_through_a_chain_of_runs(studio, shapes, learned):
    first, settings = learned.run.id, {"steps": 4, "batch_size": 8}
    data = {"path": str(shapes), "seed": 5, "size": 24}
    model = {"name": f"run:{first}", "freeze": True}
    second, twin = studio.submit(data, model=model, **settings), studio.train(data, model=model, **settings)
    studio.attempt(second, pause_at=2)
    studio.attempt(second)
    assert same(studio.weights(second), studio.weights(twin.run.id))
    require_fair(studio, second, first)
    assert len(paths(studio, second, "test")) >= 5 <= len(paths(studio, second, "val"))
    kept = read_json(studio.home.run(second).final_evaluation)["evaluation"]
    assert kept["dataset"].endswith(f"~for-{second}") and kept["accuracy"] == pytest.approx(
        twin.scores["test/accuracy"]
    )

    # The second run never saw these, but the one before it did.
    other = studio.train(write_shapes(shapes.parent / "others", seed=9), model=f"run:{first}", steps=1).run.id
    third = studio.submit(data | {"seed": 6}, model=f"run:{other}", steps=1)
    shutil.rmtree(studio.home.run(other).path)
    assert "out of val and test" in settle_splits(studio.home.run(third))[0]
    require_fair(studio, third, first)


def test_the_same_splits_stay_and_a_deleted_dataset_is_named(studio, shapes, learned, tmp_path):
    again = studio.home.run(studio.submit(shapes, model=f"run:{learned.run.id}"))
    assert not settle_splits(again) and again.learnt_from == again.read_record().dataset
    first = studio.train(gone := write_shapes(tmp_path, seed=3), steps=1).run.id
    shutil.rmtree(studio.dataset(gone).folder)
    run = studio.train(shapes, model=f"run:{first}", steps=1).run
    kept = read_json(run.attempt.run.final_evaluation)["evaluation"]
    assert kept["leaked"] is None and f"run {first}, whose dataset is deleted" in kept["warnings"][-1]


def test_a_dataset_that_came_back_with_other_splits_counts_as_deleted(studio, tmp_path):
    source = write_shapes(tmp_path, seed=4)
    previous = studio.dataset(source).folder
    for file in list(source.glob("*/00[0-7].png")):
        file.unlink()
    spec = Spec.parse({"data": str(source)}).data
    import_dataset(spec, folder := studio.home.datasets / survey(spec).id, previous=previous, progress=lambda *_: None)
    first = studio.train(source, model="lenet", steps=1).run.id
    learnt = paths(studio, first, "train")
    shutil.rmtree(folder)
    second = studio.submit(source, model=f"run:{first}")
    assert learnt != paths(studio, second, "train")
    assert "whose dataset is deleted" in settle_splits(studio.home.run(second))[0]
    with pytest.raises(StokerError, match="has come back with other splits"):
        settle_splits(studio.home.run(first))


def test_an_exported_file_is_as_good_as_its_run(studio, shapes, learned, tmp_path):
    export_bundle(studio.trained(learned.run.id), first := tmp_path / "first.safetensors")
    export_bundle(Trained.open(first), again := tmp_path / "again.safetensors")
    run = studio.submit({"path": str(shapes), "seed": 5}, model=str(again))
    assert f"run {learned.run.id} have learnt" in settle_splits(studio.home.run(run))[0]
    require_fair(studio, run, learned.run.id)


@pytest.mark.parametrize(
    ("history", "told"),
    [
        (None, "does not say what it has learnt from"),
        ([{"run": "abc", "dataset": "../runs", "moved": {}}], "does not say what it has learnt from"),
        ([{"run": "abc", "dataset": "0f0f", "moved": {}}], "run abc, whose dataset is deleted or on another server"),
    ],
)
def test_a_file_whose_data_is_unknown_says_so(studio, shapes, learned, tmp_path, history, told):
    file = tmp_path / "weights.safetensors"
    save_file(studio.weights(learned.run.id), file, history and {"stoker-history": json.dumps(history)})
    (note,) = settle_splits(studio.home.run(studio.submit(shapes, model={"name": "lenet", "weights": str(file)})))
    assert told in note


def test_weights_that_learnt_from_everything_leave_no_score_and_no_fold(studio, shapes):
    model = f"run:{studio.train({'path': str(shapes), 'val': 0, 'test': 0}, model='lenet', steps=1).run.id}"
    loop = studio.train(shapes, model=model, steps=1)
    assert not loop.scores and not loop.run.attempt.run.final_evaluation.exists()
    fold = studio.home.run(studio.submit(shapes, model=model))
    fold.write_record(replace(record := fold.read_record(), dataset=f"{record.dataset}~1of2"))
    with pytest.raises(StokerError, match="every image of this fold"):
        settle_splits(fold)


@pytest.mark.parametrize("family", ["dense", "text", "generation"])
def test_every_family_moves_them(tmp_path, monkeypatch, family):
    studio = Workshop(tmp_path / "home")
    monkeypatch.setenv("STOKER_HOME", str(studio.home.path))
    if family == "dense":
        data, settings = write_scenes(tmp_path / "scenes", "segmentation", 10), TIMM
    elif family == "text":
        data, settings = write_table(tmp_path / "topics.csv", rows()), {"model": write_encoder(tmp_path / "model")}
    else:
        data = tiny.write_rows(tmp_path / "colours.jsonl", tiny.colours())
        settings = {"model": tiny.save_model(tmp_path / "model")}
    first = studio.train(data, **settings, steps=1, batch_size=2).run.id
    second = studio.train({"path": str(data), "seed": 5}, model=f"run:{first}", steps=1, batch_size=2).run
    require_fair(studio, second.id, first)
    kept = read_json(second.attempt.run.final_evaluation)["evaluation"]
    assert "~for-" in kept["dataset"] and kept["images"] == len(paths(studio, second.id, "test"))
    if family == "generation":
        third = studio.submit({"path": str(data), "seed": 6}, model=str(studio.export(second.id, "folder")))
        settle_splits(studio.home.run(third))
        require_fair(studio, third, first, second.id)


def test_through_a_server_with_a_fork_a_report_and_a_gallery(shared_lab):
    lab, settings = shared_lab, {"steps": 2, "batch_size": 8}
    client, images = lab.client, write_shapes(lab.work / "further")
    first = client.train(images, model="lenet", **settings)["id"]
    second = client.train(images, model=f"run:{first}", after=first, **{"data.seed": 5}, **settings)["id"]
    lab.ends(second)
    require_fair(lab, second, first)
    evaluation = client.evaluate(second)
    assert "were moved out of validation" in client.report(second, lab.work / "further.html").read_text()
    shown = client.call("GET", f"/datasets/{evaluation['dataset']}/test/images")["images"]
    assert {each["path"] for each in shown} == paths(lab, second, "test")
    fork = client.fork(second, steps=3, after=second)["id"]
    client.cancel(fork)
    assert paths(lab, fork, "test") == paths(lab, second, "test")
