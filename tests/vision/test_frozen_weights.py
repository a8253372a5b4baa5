import io
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from safetensors.torch import load, load_file

from stoker.models.vision import networks
from stoker.runtime.checkpoints import FROZEN_WEIGHTS, WEIGHTS, Checkpoints
from stoker.runtime.errors import StokerError
from stoker.runtime.folders import Home
from stoker.server.history.files import as_tar, fetched_size, written_files
from stoker.server.runs.inputs import stage_weights
from stoker.server.usage.disk_use import _freed_with
from stoker.server.whole_weights import whole_content
from stoker.spec.model import ModelSpec
from stoker.training import frozen_weights
from stoker.training.frozen_weights import FrozenWeights
from stoker.training.weights import read_weights
from stoker.worker.__main__ import repair_checkpoints


@pytest.fixture(autouse=True)
def small_weights_are_shared(monkeypatch):
    monkeypatch.setattr(frozen_weights, "LEAST_BYTES", 1)


def copies(*folders):
    return {file.stat().st_ino for folder in folders for file in folder.rglob(FROZEN_WEIGHTS)}


def same(these, those):
    return these.keys() == those.keys() and all(torch.equal(these[name], those[name]) for name in these)


@pytest.mark.parametrize("ema", [0, 0.9])
def test_runs_share_one_file_and_each_resumes_predicts_and_hands_on_without_the_others(studio, shapes, learned, ema):
    model = {"name": f"run:{learned.run.id}", "freeze": True}
    settings = {"model": model, "steps": 6, "checkpoint_every": "2 steps", "ema": ema}
    whole, paused = studio.train(shapes, **settings).run.id, studio.submit(shapes, **settings)
    studio.attempt(paused, pause_at=3)
    assert len(copies(studio.home.run(whole).path, studio.home.run(paused).path)) == 1
    own = load_file(studio.checkpoint(whole) / WEIGHTS)
    assert "head.weight" in own and "conv1.weight" not in own
    assert (studio.checkpoint(whole) / "state.pt").stat().st_size < 30_000

    expected = studio.weights(whole)
    shutil.rmtree(studio.home.run(whole).path)
    studio.attempt(paused)
    assert same(studio.weights(paused), expected)
    assert same(studio.trained(paused, "last").model.state_dict(), expected)
    assert same(studio.prepare(shapes, model=f"run:{paused}").origin.model.state_dict(), studio.weights(paused, "best"))


def test_the_file_of_weights_is_whole_when_it_is_fetched_or_trained_from(studio, shapes, learned):
    run = studio.train(shapes, model={"name": f"run:{learned.run.id}", "freeze": True}, steps=1).run.id
    files, name = written_files(studio.home.run(run), None), f"checkpoint/{WEIGHTS}"
    assert copies(studio.checkpoint(run)) and not any("frozen" in each for each in files)
    with tarfile.open(fileobj=io.BytesIO(b"".join(as_tar(files, "someone")))) as archive:
        fetched = archive.extractfile(name).read()
    assert same(load(fetched), studio.weights(run)) and len(fetched) == fetched_size(files[name])

    stage_weights(later := studio.home.run(studio.submit(shapes)), ModelSpec(weights=str(files[name])), None)
    assert (later.inputs / f"0-{WEIGHTS}").read_bytes() == fetched


def damage_frozen(folder):
    file = next(folder.rglob(FROZEN_WEIGHTS))
    file.write_bytes(file.read_bytes()[:-4] + b"rot!")
    return file.name


def publish(monkeypatch, folder, name):
    """Stands in for the hub."""
    frozen_weights.save_file(timm.create_model(name).state_dict(), file := folder / "model.safetensors")
    monkeypatch.setattr(networks, "fetch_weights", lambda _: str(file))


def test_damaged_pretrained_weights_are_made_again_for_every_run(studio, shapes, tmp_path, monkeypatch):
    publish(monkeypatch, tmp_path, "test_resnet")
    settings = {"model": {"name": "test_resnet", "freeze": True, "size": 32}, "steps": 3}
    whole, paused = studio.train(shapes, **settings).run.id, studio.submit(shapes, **settings)
    studio.attempt(paused, pause_at=1)
    expected = {name: each.clone() for name, each in studio.weights(whole).items()}
    damage_frozen(studio.home.run(whole).path)
    repair_checkpoints(studio.home.run(paused))
    studio.attempt(paused)
    assert same(studio.weights(paused), expected) and same(studio.weights(whole), expected)
    damage_frozen(studio.home.run(whole).path)
    assert same(studio.trained(whole, "last").model.state_dict(), expected)

    publish(monkeypatch, tmp_path, "test_resnet")
    name = damage_frozen(studio.home.run(whole).path)
    with pytest.raises(StokerError, match=f"{name} does not match its checksum.* from a backup"):
        studio.trained(whole)


def saved(home, run, weights, store=None):
    checkpoints = Checkpoints(home.run(run).checkpoints)
    checkpoints.path.parent.mkdir(exist_ok=True)
    folder = checkpoints.scratch()
    rest = (store or FrozenWeights(home.run(run), ["body"])).store(weights, folder)
    frozen_weights.save_file(rest, folder / WEIGHTS)
    assert same(read_weights(folder), weights)
    return folder


def test_runs_that_save_together_write_one_copy_which_only_the_last_of_them_frees(tmp_path):
    home, weights = Home(tmp_path).create(), {"body": torch.rand(10**6), "head": torch.rand(2)}
    with ThreadPoolExecutor(4) as runs:
        folders = list(runs.map(lambda run: saved(home, run, weights), "abcd"))
    assert len(copies(home.runs)) == 1
    assert _freed_with(folders[1:]) < 10**5 and 4 * 10**6 < _freed_with(folders) < 5 * 10**6


def test_tensors_of_any_type_are_joined_and_a_damaged_file_is_left_alone(tmp_path):
    weights = {"body": torch.rand(3).bfloat16(), "count": torch.tensor(7), "none": torch.rand(0), "head": torch.rand(2)}
    folder = saved(Home(tmp_path).create(), "a", weights)
    frozen_weights.save_file({"own": torch.rand(1)}, folder / "frozen-encoder.safetensors")
    with whole_content(folder / WEIGHTS) as (_, parts):
        (tmp_path / WEIGHTS).write_bytes(b"".join(parts))
    assert same(load_file(tmp_path / WEIGHTS), weights) and same(read_weights(folder), weights)
    next(folder.glob(FROZEN_WEIGHTS)).write_bytes(b"rot")
    with whole_content(folder / WEIGHTS) as (_, parts):
        assert b"".join(parts) == (folder / WEIGHTS).read_bytes()


def test_neither_damage_nor_weights_that_changed_after_all_reach_a_new_checkpoint(tmp_path):
    home, weights = Home(tmp_path).create(), {"body": torch.rand(100), "head": torch.rand(2)}
    store = FrozenWeights(home.run("a"), ["body"])
    (file,) = saved(home, "a", weights, store).glob(FROZEN_WEIGHTS)
    for damaged in (file.read_bytes()[:-1] + b"\xff", b"rot"):
        file.write_bytes(damaged)
        saved(home, "b", weights), saved(home, "a", weights, store)
    assert len(copies(home.runs)) == 2
    saved(home, "a", {**weights, "body": torch.rand(100)}, store)
