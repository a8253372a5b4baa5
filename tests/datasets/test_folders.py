import os
import unicodedata

import pytest

from stoker.datasets.families import survey
from stoker.datasets.sources.walk import find_images
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.datasets.samples import fill, noise, noted, splits_of, write


def test_hidden_and_junk_files_are_ignored_at_any_depth(source, imported):
    paths = fill(source, {"cat": 3, "dog/young": 3})
    fill(source, {".git": 1, "__MACOSX/cat": 1, "cat/.ipynb_checkpoints": 1, "dog/young/@eaDir": 1})
    for name in ("cat/._0.png", "cat/Thumbs.db", ".DS_Store", "README.txt"):
        write(source / name, b"litter")
    os.mkfifo(source / "cat" / "pipe.png")
    dataset = imported(source)
    assert (dataset.classes, dataset.skipped, dataset.notes) == (["cat", "dog"], [], [])
    assert sorted(splits_of(dataset)) == paths
    assert list(find_images(source)) == [source / path for path in paths]


def test_find_images_takes_a_named_file_and_refuses_a_missing_one(source):
    file = write(source / "no-suffix", noise(0))
    assert list(find_images(file)) == [file]
    with pytest.raises(StokerError, match="absent does not exist"):
        list(find_images(source / "absent"))


def test_links_are_followed_but_not_in_circles(source, tmp_path, imported):
    fill(tmp_path, {"source/cat": 3, "elsewhere": 3})
    (source / "dog").symlink_to(tmp_path / "elsewhere")
    (source / "cat" / "loop").symlink_to(source)
    (source / "cat" / "gone.png").symlink_to(tmp_path / "absent.png")
    dataset = imported(source)
    assert len(splits_of(dataset)) == 6
    assert dataset.skipped == [{"path": "cat/gone.png", "reason": "cannot be read: no such file or directory"}]


@pytest.mark.parametrize("names", [("Train", "valid", "TEST"), ("training_set", "validation", "test_set")])
def test_given_splits_are_kept(source, imported, names):
    fill(source, {f"{folder}/{label}": 2 for folder in names for label in "ab"})
    expected = dict(zip(names, ("train", "val", "test"), strict=True))
    splits = splits_of(imported(source))
    assert len(splits) == 12
    assert all(split == expected[path.split("/")[0]] for path, split in splits.items())


def test_only_a_missing_val_is_taken_from_train(source, imported):
    fill(source, {"one/train/a": 10, "one/train/b": 10, "one/test/a": 4, "one/test/b": 4})
    fill(source, {"two/train/a": 10, "two/train/b": 10, "two/val/a": 4, "two/val/b": 4})
    with_test, with_val = imported(source / "one"), imported(source / "two")
    assert [counts["a"] for counts in with_test.counts.values()] == [9, 1, 4]
    assert [counts["a"] for counts in with_val.counts.values()] == [10, 4, 0]
    assert len(with_val.split("test")) == 0
    assert with_val.split("test").images.shape == (0, 8, 8, 3)
    assert noted(with_val, "no test split")


def test_classes_match_by_name_across_splits(source, imported):
    decomposed = unicodedata.normalize("NFD", "Café noir")
    fill(source, {"train/Café noir": 2, "train/10": 2, "train/2": 2, "train/Dog": 2})
    fill(source, {f"val/{decomposed}": 1, "val/02": 1, "val/dog": 1, "test/10": 1, "test/emu": 1})
    dataset = imported(source)
    assert dataset.classes == ["2", "10", "Café noir", "Dog", "emu"]
    assert sorted(dataset.split("val").labels) == [0, 2, 3]
    assert sorted(dataset.split("test").labels) == [1, 4]
    assert noted(dataset, "The train split has no images of 'emu'")
    assert noted(dataset, "The val split has no images of '10', 'emu'")


def test_classes_that_differ_only_in_case_stay_apart(source, imported):
    fill(source, {"train/A": 2, "train/a": 2, "val/a": 1})
    assert imported(source).counts["val"] == {"A": 0, "a": 1}


def test_names_that_are_not_utf8_are_read(source, imported):
    fill(source, {os.fsdecode(b"caf\xe9"): 3, "tea": 3})
    assert survey(DataSpec(path=str(source))).images == 6
    assert imported(source).classes == ["caf\\xe9", "tea"]


@pytest.mark.parametrize(
    ("folders", "classes", "tested"),
    [
        (["car", "train", "test_tube"], ["car", "test_tube", "train"], 1),
        (["car", "train", "train/steam"], ["car", "train"], 1),
        (["train/car", "train/train", "test/car", "test/train"], ["car", "train"], 3),
        (["export/photos/cat", "export/photos/dog"], ["cat", "dog"], 1),
        (["export/train/cat", "export/train/dog", "export/test/cat"], ["cat", "dog"], 3),
        (["cat/train", "cat/test", "dog/train", "dog/test"], ["cat", "dog"], 3),
        (["train/cat", "train/dog"], ["cat", "dog"], 0),
    ],
)
def test_layouts(source, imported, folders, classes, tested):
    fill(source, dict.fromkeys(folders, 3))
    dataset = imported(source)
    assert dataset.classes == classes
    assert dataset.counts["test"][classes[0]] == tested


def test_what_is_left_out_is_named(source, imported):
    fill(source, {"train/a": 3, "train/b": 3, "test": 1, "plots": 1})
    write(source / "train/a/scan.nii", b"DICM")
    dataset = imported(source)
    assert dataset.skipped == [
        {"path": path, "reason": "not in a class folder"} for path in ("plots/0.png", "test/0.png")
    ]
    assert noted(dataset, "1 file of other kinds: '.nii'")


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        ([], {}, "holds no images"),
        (["."], {}, "holds 3 images but no class folders"),
        (["cat"], {}, "only one class to train on, 'cat'"),
        (["train/cat", "val/dog"], {}, "only one class to train on, 'cat'"),
        (["train", "test"], {}, "no class folders in them"),
        (["val/a", "val/b", "test/a"], {}, "no train folder"),
        (["train/a", "train/b", "holdout/a"], {}, "has 'holdout' beside 'train'"),
        (["train/a", "train/b", "unsorted"], {}, "has 'unsorted' beside 'train'"),
        (["train/a", "train/b", "val/a"], {"val": 0.2}, "val=0.2 would have no effect"),
        (["a", "b"], {"val": 0.95}, "leave nothing to train on"),
        (["a", "b"], {"min_per_class": 4}, "the second largest has 3 images"),
        (["a", "b"], {"label_column": "kind"}, "label_column applies only to list files"),
    ],
)
def test_bad_folders_are_refused_before_decoding(source, refusal, folders, options, message):
    fill(source, dict.fromkeys(folders, 3))
    assert message in refusal(source, **options)
    with pytest.raises(StokerError, match=message):
        survey(DataSpec(path=str(source), **options))


def test_a_missing_path_and_a_single_image_are_refused(source, refusal):
    assert "absent does not exist" in refusal(source / "absent")
    assert "not a kind of file that holds a dataset" in refusal(write(source / "one.png", noise(0)))
