import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

from stoker.datasets.demo import write_demo_images
from stoker.datasets.families import survey
from stoker.datasets.images.pixels import Preparation
from stoker.datasets.importer import import_dataset
from stoker.datasets.packed import PackedDataset
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.datasets.samples import SPLITS, content_of, encoded, fill, noise, noted, pixels_of, splits_of, write

GREY = {"shape": (8, 8)}


def test_every_row_holds_its_files_pixels_and_label(source, imported):
    fill(source, {"a": 20, "b": 20})
    dataset = imported(source)
    for split in map(dataset.split, SPLITS):
        assert isinstance(split.images, np.memmap)
        assert split.images.flags.c_contiguous and not split.images.flags.writeable
        assert split.labels.dtype == np.int64
        assert np.array_equal(split.images, [noise(path) for path in split.paths])
        assert [dataset.classes[label] for label in split.labels] == [path[0] for path in split.paths]
    train = dataset.split("train").images / 255
    assert dataset.mean == pytest.approx(train.mean(axis=(0, 1, 2)))
    assert dataset.std == pytest.approx(train.std(axis=(0, 1, 2)))


@pytest.mark.parametrize("resize", ["crop", "squash", "pad", "half-crop"])
def test_prediction_prepares_an_image_as_import_did(source, imported, resize):
    write(source / "a/photo.jpg", encoded(noise(1, (90, 150, 3)), "JPEG"))
    write(source / "a/grey.png", noise(2, (30, 11)))
    write(source / "b/deep.png", noise(3, (20, 33), 300, 700, np.uint16))
    write(source / "b/clear.png", noise(4, (9, 9, 4)))
    dataset = imported(source, size=16, resize=resize)
    travelled = Preparation.parse(json.loads(json.dumps(dataset.preparation.dump())))
    assert travelled == dataset.preparation
    assert len(pixels_of(dataset)) == 4
    for path, pixels in pixels_of(dataset).items():
        assert np.array_equal(travelled.prepare(source / path), pixels)


@pytest.mark.parametrize(("shape", "expected"), [((28, 28), (28, 28, 1)), ((240, 320, 3), (224, 224, 3))])
def test_size_and_channels_follow_the_images(source, imported, shape, expected):
    fill(source, {"a": 2, "b": 2}, shape=shape)
    write(source / "a/odd.png", noise(0, (5, 5)).repeat(3).reshape(5, 5, 3))
    assert imported(source).split("train").images.shape[1:] == expected


def test_unreadable_images_are_skipped_and_named(source, imported):
    paths = fill(source, {"a": 3, "b": 3})
    write(source / "a/empty.jpg", b"")
    write(source / "a/page.jpg", b"<html>Not found</html>")
    write(source / "b/short.jpg", encoded(noise(0, (64, 64, 3)), "JPEG")[:1500])
    write(source / "c/only.png", b"")
    dataset = imported(source)
    reasons = {entry["path"]: entry["reason"] for entry in dataset.skipped}
    assert list(reasons) == ["a/empty.jpg", "a/page.jpg", "b/short.jpg", "c/only.png"]
    assert "empty" in reasons["a/empty.jpg"]
    assert "not an image" in reasons["a/page.jpg"]
    assert "cut short" in reasons["b/short.jpg"]
    assert sorted(splits_of(dataset)) == paths
    assert dataset.classes == ["a", "b"]
    assert noted(dataset, "Left out 'c'")


def test_too_few_readable_classes_are_refused_with_the_reason(source, refusal):
    fill(source, {"a": 3})
    write(source / "b/0.png", b"")
    assert "b/0.png: the file is empty" in refusal(source)


def test_a_file_that_kills_its_decoder_is_skipped(source, imported, monkeypatch):
    paths = fill(source, {"a": 30, "b": 30})
    read, fatal = Preparation.read, str(source / "a/17.png")
    monkeypatch.setattr(Preparation, "read", lambda self, file: os._exit(1) if file == fatal else read(self, file))
    dataset = imported(source)
    assert [entry["path"] for entry in dataset.skipped] == ["a/17.png"]
    assert set(splits_of(dataset)) == set(paths) - {"a/17.png"}


def test_the_fingerprint_follows_files_and_options(source):
    def fingerprint(**options):
        return survey(DataSpec(path=str(source), **options)).id

    fill(source, {"a": 2, "b": 2})
    seen = [fingerprint()]
    write(source / "a/.DS_Store", b"litter")
    assert fingerprint() == seen[0]
    seen.append(fingerprint(size=4))
    for change in (
        lambda: os.utime(source / "a/0.png", (1, 1)),
        lambda: (source / "a/0.png").rename(source / "a/00.png"),
        lambda: fill(source, {"b": 1}, start=2),
    ):
        change()
        seen.append(fingerprint())
    assert len(set(seen)) == 5


def test_the_survey_loads_no_decoder_and_import_loads_no_torch(source, versions):
    """The survey runs in the server, which has numpy and Pillow anyway."""
    fill(source, {"a": 3, "b": 3})
    code = f"""if True:
        import pathlib, sys
        from stoker.datasets.importer import import_dataset
        from stoker.datasets.families import survey
        from stoker.spec.data import DataSpec

        survey(spec := DataSpec(path={str(source)!r}))
        heavy = "imagecodecs tifffile pydicom python_calamine pyarrow pycocotools transformers scipy sklearn s3fs"
        assert not (loaded := set(heavy.split()) & set(sys.modules)), loaded
        import_dataset(spec, pathlib.Path({str(versions / "first")!r}), previous=None, progress=lambda *_: None)
        assert "torch" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_new_version_decodes_only_what_changed_and_stands_alone(source, imported):
    fill(source, {"a": 10, "b": 10})
    first = imported(source)
    fill(source, {"a": 3, "c": 3}, start=10)
    write(source / "b/0.png", noise("changed"))
    os.utime(source / "b/0.png", (1, 1))
    (source / "b/1.png").unlink()
    second = imported(source, previous=first)
    shutil.rmtree(first.folder)
    assert (first.decoded, second.decoded) == (20, 7)
    assert len(pixels_of(second)) == 25
    for path, pixels in pixels_of(second).items():
        assert np.array_equal(pixels, noise("changed" if path == "b/0.png" else path))
    assert imported(source, previous=first).decoded == 25


def test_an_edit_that_keeps_the_size_and_the_date_is_seen(source, imported):
    fill(source, {"a": 3, "b": 3})

    def unpack(pixels):
        os.utime(write(source / "b/scan.bmp", encoded(pixels, "BMP")), (1, 1))

    unpack(noise("before"))
    first = imported(source)
    unpack(noise("after"))
    assert np.array_equal(pixels_of(imported(source, previous=first))["b/scan.bmp"], noise("after"))


def test_another_size_decodes_again_but_keeps_the_splits(source, imported):
    fill(source, {"a": 10, "b": 10})
    first = imported(source)
    second = imported(source, previous=first, size=6)
    assert second.decoded == 20
    assert splits_of(second) == splits_of(first)


def test_grey_pixels_serve_a_colour_version_and_back(source, imported):
    fill(source, {"a": 5, "b": 5}, **GREY)
    grey = imported(source)
    colourful = write(source / "a/colour.png", noise(0))
    colour = imported(source, previous=grey)
    colourful.unlink()
    again = imported(source, previous=colour)
    assert (colour.decoded, again.decoded) == (1, 0)
    assert np.array_equal(pixels_of(colour)["a/0.png"], np.dstack([noise("a/0.png", **GREY)] * 3))
    assert content_of(again) == content_of(grey)


def test_an_interrupted_import_leaves_nothing(source, versions):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    fill(source, {"a": 20, "b": 20})
    with pytest.raises(KeyboardInterrupt):
        import_dataset(DataSpec(path=str(source)), versions / "v", previous=None, progress=interrupt)
    assert not list(versions.iterdir())


def test_a_killed_import_leaves_no_dataset_and_no_workers(source, versions):
    fill(source, {"a": 20, "b": 20})
    code = """
import sys, time, pathlib
from stoker.datasets.importer import import_dataset
from stoker.spec.data import DataSpec
def stall(done, total):
    if done:
        print(flush=True)
        time.sleep(60)
import_dataset(DataSpec(path=sys.argv[1]), pathlib.Path(sys.argv[2]), previous=None, progress=stall)
"""
    with subprocess.Popen([sys.executable, "-c", code, source, versions / "v"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        process.kill()
        # The workers hold the same pipe, so it ends only when they all have.
        assert process.stdout.read() == b""
    assert workers
    assert [path.name[:3] for path in versions.iterdir()] == [".v-"]


def test_two_imports_of_one_version_both_succeed(source, versions):
    fill(source, {"a": 3, "b": 3})
    spec = DataSpec(path=str(source))

    def overtake(done, total):
        if not done:
            import_dataset(spec, versions / "v", previous=None, progress=lambda *_: None)

    import_dataset(spec, versions / "v", previous=None, progress=overtake)
    assert [path.name for path in versions.iterdir()] == ["v"]


def test_a_full_disk_is_explained(source, versions, refusal, monkeypatch):
    def fill_disk(done, total):
        if done:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill(source, {"a": 3, "b": 3})
    with pytest.raises(StokerError, match=r"filled up during the import.* or lower size"):
        import_dataset(DataSpec(path=str(source)), versions / "v", previous=None, progress=fill_disk)
    (chats := source.with_name("chats.csv")).write_text("prompt,completion\n" + "".join(f"{n},b\n" for n in range(9)))
    with pytest.raises(StokerError, match=r"filled up during the import\. Free some space\.$"):
        import_dataset(DataSpec(path=str(chats)), versions / "v", previous=None, progress=fill_disk)
    assert not list(versions.iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=100))
    assert "lower size or max_per_class" in refusal(source)


def test_a_newer_format_and_a_damaged_version_are_refused(source, imported):
    fill(source, {"a": 3, "b": 3})
    dataset = imported(source)
    os.truncate(dataset.folder / "train-images.npy", 200)
    with pytest.raises(StokerError, match="damaged"):
        dataset.split("train")
    (dataset.folder / "manifest.json").write_text('{"format": 999}')
    with pytest.raises(StokerError, match="newer Stoker"):
        PackedDataset(dataset.folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"val": 0.6, "test": 0.4}, "test: .* leave nothing"),
        ({"group": "(patient"}, "group: .* not a regular expression"),
        ({"channel": [1, 2]}, "channel: expected one channel or three"),
        ({"intensity": [9, 1]}, "intensity: expected"),
        ({"min_per_class": 5, "max_per_class": 4}, "max_per_class: expected"),
        ({"resize": "half_crop"}, "Did you mean 'half-crop'"),
    ],
)
def test_wrong_options_name_their_key(options, message):
    with pytest.raises(StokerError, match=message):
        DataSpec.parse({"path": "images", **options})


def test_the_demo_digits(tmp_path, imported):
    write_demo_images(tmp_path / "digits")
    dataset = imported(tmp_path / "digits")
    assert (sum(dataset.sizes.values()), dataset.classes, dataset.duplicates) == (1500, list("0123456789"), [])
    assert dataset.split("train").images.shape[1:] == (12, 12, 1)
    assert dataset.split("train").images.max() == 255
