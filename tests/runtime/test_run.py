import io
import math
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker.runtime.checkpoints import MANIFEST
from stoker.runtime.folders import Flag
from stoker.runtime.images import encode_image
from stoker.runtime.start import open_run
from stoker.runtime.values import flatten


def save(run, step):
    with run.checkpoint(step) as folder:
        (folder / "state").write_text(str(step))


def steps(run):
    return [checkpoint.mark.step for checkpoint in run.checkpoints.listed()]


@pytest.fixture
def saved():
    with stoker.init() as run:
        save(run, 1)
        save(run, 2)
    return run


def test_the_newest_checkpoint_is_restored(saved):
    with stoker.init(resume=saved.id) as run:
        assert ((run.restored / "state").read_text(), run.step) == ("2", 2)


def test_a_block_that_fails_leaves_no_checkpoint():
    with stoker.init() as run:
        with pytest.raises(ZeroDivisionError), run.checkpoint(1) as folder:
            (folder / "state").write_text(str(1 / 0))
        assert list(run.checkpoints.path.iterdir()) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "state").write_text("3"),
        lambda folder: (folder / "state").unlink(),
        lambda folder: (folder / MANIFEST).write_bytes(b"\xff\0"),
        lambda folder: (folder / MANIFEST).unlink(),
        lambda folder: (folder / MANIFEST).write_text(
            (folder / MANIFEST).read_text().replace('"step": 2', '"step": 6')
        ),
    ],
)
def test_a_damaged_checkpoint_is_passed_over_and_named(saved, damage, capsys):
    damage(saved.checkpoints.select("last").path)
    with stoker.init(resume=saved.id) as run:
        assert (run.restored / "state").read_text() == "1"
        save(run, 2)
    assert "damaged checkpoint (000002-step-2" in capsys.readouterr().err
    assert steps(run) == [1, 2]


def test_with_all_damaged_it_never_starts_from_zero(saved):
    for checkpoint in saved.checkpoints.listed():
        (checkpoint.path / "state").write_text("x")
    for _ in range(2):
        with pytest.raises(stoker.StokerError, match="Every checkpoint"):
            stoker.init(resume=saved.id)


def test_deleted_checkpoints_are_missed(saved):
    shutil.rmtree(saved.checkpoints.path)
    with pytest.raises(stoker.StokerError, match="deleted"):
        saved.checkpoints.restore(expected=True)


def test_the_best_and_the_two_newest_are_kept_and_nan_is_never_best():
    with open_run("x", {"command": "x", "best": {"metric": "val/accuracy", "goal": "max"}}) as run:
        for step, accuracy in enumerate([math.nan, 0.9, 0.9, math.inf, 0.3, math.nan], start=1):
            run.log({"val": {"accuracy": accuracy}}, step=step)
            save(run, step)
    assert steps(run) == [2, 5, 6]
    assert run.checkpoints.select().mark.step == 2
    with pytest.raises(stoker.StokerError, match="@2, @5, @6, @best, @last"):
        run.checkpoints.select("3")


def test_a_stop_is_acknowledged_only_by_asking():
    with stoker.init() as run:
        assert not run.should_stop()
        run.on_stop = (seen := threading.Event()).set
        run.attempt.flag(Flag.PAUSE).touch()
        assert seen.wait(60)
        assert not run.attempt.flag(Flag.ACKNOWLEDGED).exists()
        assert run.should_stop()
        assert run.attempt.flag(Flag.ACKNOWLEDGED).exists()


def test_nested_and_array_values_become_curves():
    values = {"a": {"b": np.float32(1), 2: [3, True]}, "c": np.array([[4], [5]]), "none": None}
    assert flatten(values) == {"a/b": 1, "a/2/0": 3, "a/2/1": 1, "c/0/0": 4, "c/1/0": 5}


@pytest.mark.parametrize(
    ("values", "step", "message"),
    [({"a": "0.5"}, 1, "'a' is '0.5'"), ({"a": np.zeros(1001)}, 1, "1,001 values"), ({"a": 1}, 1.5, "whole number")],
)
def test_what_cannot_be_logged_is_refused(values, step, message):
    with stoker.init() as run, pytest.raises(stoker.StokerError, match=message):
        run.log(values, step=step)


def test_an_array_becomes_the_same_picture_in_any_layout():
    pixels = np.arange(5 * 6 * 3, dtype=np.uint8).reshape(5, 6, 3)
    for image in (pixels, pixels.transpose(2, 0, 1) / 255, Image.fromarray(pixels)):
        assert np.array_equal(Image.open(io.BytesIO(encode_image(image)[0])), pixels)
