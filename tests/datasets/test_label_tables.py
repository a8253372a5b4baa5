"""Label tables wherever people put them, and however they name the files."""

import json
import shutil

import pytest

from stoker.datasets.families import survey
from stoker.datasets.sources.kinds import files_of
from stoker.spec.data import DataSpec
from tests.datasets.samples import SPLITS, noise, noted, splits_of, write
from tests.datasets.test_sheets import delimited, workbook

KINDS = ("Käfer", "moth", "wasp")


def lay_out(root, pattern, numbers=range(12)):
    """Writes images, and returns the class of each by its path."""
    labels = {pattern.format(n=n, half=n % 2 + 1, kind=KINDS[n % 3]): KINDS[n % 3] for n in numbers}
    for path in labels:
        write(root / path, noise(path))
    return labels


def table(path, spelling, numbers=range(12), header=("file", "label"), label=lambda n: [KINDS[n % 3]], **form):
    rows = [[spelling.format(n=n, half=n % 2 + 1, kind=KINDS[n % 3]), *label(n)] for n in numbers]
    if path.suffix == ".xlsx":
        return workbook(
            path, Sheet1=[header, *([int(name) if name.isdecimal() else name, *rest] for name, *rest in rows)]
        )
    if path.suffix == ".jsonl":
        return write(path, "\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in rows).encode())
    return write(path, delimited([header, *rows] if header else rows, **form))


def labels_of(dataset):
    splits = map(dataset.split, SPLITS)
    return {
        path: dataset.target.caption(label)
        for each in splits
        for path, label in zip(each.paths, each.labels, strict=True)
    }


def by_name(labels):
    return {path.rpartition("/")[2]: label for path, label in labels.items()}


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "_classes.csv"])
@pytest.mark.parametrize("inside", ["", "day{half}/"])
def test_a_table_in_each_split(source, tmp_path, imported, name, inside):
    one_hot = {
        "header": ("filename", *(f" {kind}" for kind in KINDS)),
        "label": lambda n: [f" {int(n % 3 == at)}" for at in range(3)],
    }
    form, expected = one_hot if name == "_classes.csv" else {"header": ("file_name", "label")}, {}
    for split, numbers in (("train", range(12)), ("valid", range(3)), ("test", range(20, 26))):
        expected |= lay_out(source, f"{split}/{inside}{{n}}.png", numbers)
        table(source / split / name, f"{inside}{{n}}.png", numbers, **form)
    for dataset in map(imported, (source, shutil.make_archive(tmp_path / "set", "zip", source))):
        assert (dataset.target.task, labels_of(dataset), dataset.skipped) == ("classification", expected, [])
        assert dataset.sizes == {"train": 12, "val": 3, "test": 6}


@pytest.mark.parametrize(
    ("pattern", "location", "spelling", "given"),
    [
        ("images/{n}.png", "labels.csv", "images/{n}.png", "images"),
        ("images/{n}.png", "labels.csv", "{n}.png", "images"),
        ("images/{n}.png", "images/counts.csv", "images/{n}.png", "images"),
        ("images/{n}.png", "annotations/all.csv", "{n}.png", "images"),
        ("images/{n}.png", "annotations/all.jsonl", "images/{n}.png", "."),
        ("images/Photo_{n}.PNG", "sheet.xlsx", "photo_{n}.png", "."),
        ("images/{n:05}.png", "labels.xlsx", "{n}", "images"),
        ("images/{n:05}.png", "labels.csv", "{n}.0", "."),
        ("images/ISIC_{n}.v2.png", "labels.csv", "ISIC_{n}.v2", "."),
        ("images/{n}.png", "labels.csv", "{n}.tif", "."),
        ("images/{n}.png", "labels.csv", "C:\\Users\\lab\\Photos\\{n}.png", "."),
        ("images/{n}.png", "labels.csv", "/content/drive/Images/{n}.png", "."),
        ("images_00{half}/images/{n}.png", "Data_Entry.csv", "{n}.png", "."),
        ("camera {half}/{n}.png", "labels.tsv", "D:\\survey\\Camera {half}\\{n}.png", "."),
    ],
)
def test_a_table_is_found_and_its_names_are_matched(source, imported, pattern, location, spelling, given):
    expected = by_name(lay_out(source, pattern))
    listed = table(source / location, spelling)
    for path in (listed, source, (source / given).resolve()):
        dataset = imported(path)
        assert (by_name(labels_of(dataset)), dataset.skipped) == (expected, []), path
        assert str(listed) in files_of(DataSpec(path=str(path)))


@pytest.mark.parametrize("form", [{"encoding": "cp1252", "delimiter": ";"}, {"encoding": "utf-16", "delimiter": "\t"}])
def test_copies_of_a_table_as_excel_saves_them(source, imported, form):
    expected = lay_out(source, "images/Blüte {n}.png")
    for name, options in (("a.txt", form), ("b.xlsx", {})):
        assert labels_of(imported(table(source / name, "images/Blüte {n}.png", **options))) == expected
    assert labels_of(imported(source)) == expected


def test_a_competition_with_an_unlabelled_test_split(source, imported):
    expected, unlabelled = lay_out(source, "train/{n}.png", range(30)), lay_out(source, "test/{n}.png", range(40))
    lay_out(source, "train_masks/{n}.png", range(30))
    table(source / "train.csv", "{n}", range(31), header=("id", "species"))
    table(source / "sample_submission.csv", "{n}", range(40), header=("id", "species"), label=lambda n: ["moth"])
    for header, label in ((("id",), lambda n: []), (("id", "species"), lambda n: [""])):
        table(source / "test.csv", "{n}", range(40), header=header, label=label)
        dataset = imported(source)
        assert (labels_of(dataset), dataset.sizes) == (expected, {"train": 24, "val": 3, "test": 3})
        assert {each["path"] for each in dataset.skipped} >= {*unlabelled, "30"}
        assert noted(dataset, "with no labels")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_table_for_each_split_beside_the_images(source, imported, suffix):
    expected = lay_out(source, "images/{n}.png", range(36))
    table(source / f"train.{suffix}", "{n}.png", range(30))
    table(source / f"test.{suffix}", "{n}.png", range(30, 36))
    table(source / f"all.{suffix}", "{n}.png", range(36))
    dataset = imported(source)
    assert labels_of(dataset) == expected
    assert sorted(dataset.split("test").paths) == [f"images/{n}.png" for n in range(30, 36)]


def test_the_folders_of_a_tables_images_give_their_splits(source, imported):
    lay_out(source, "train/{n}.png", range(12)), lay_out(source, "test/{n}.png", range(12, 18))
    table(source / "labels.csv", "{n}.png", range(18))
    assert sorted(imported(source).split("test").paths) == [f"test/{n}.png" for n in range(12, 18)]


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_shows_its_task_and_takes_a_table_from_beside_it(source, tmp_path, imported, format):
    expected = lay_out(source, "export/images/{n}.png")
    archive = shutil.make_archive(tmp_path / "train", format, source)
    beside = table(tmp_path / "trainLabels.csv", "{n}", header=("id", "label"))
    assert labels_of(imported(archive)) == expected
    assert files_of(DataSpec(path=archive)) == [str(beside)]
    table(source / "export/labels.csv", "images/{n}.png", label=lambda n: ["|".join(KINDS[n % 3 :][:2])])
    assert survey(DataSpec(path=shutil.make_archive(tmp_path / "train", format, source))).task == "multilabel"


def test_an_archive_too_large_to_look_into_is_not_taken_for_classes(source, tmp_path, imported, refusal, monkeypatch):
    monkeypatch.setattr("stoker.datasets.sources.kinds.GIB", 0)
    expected = lay_out(source, "{n}.png")
    table(source / "labels.csv", "{n}.png")
    assert labels_of(imported(shutil.make_archive(tmp_path / "classes", "gztar", source))) == expected
    table(source / "labels.csv", "{n}.png", label=lambda n: [n + 0.25])
    archive = shutil.make_archive(tmp_path / "values", "gztar", source)
    assert survey(DataSpec(path=archive)).is_guess and "Give task=regression" in refusal(archive)
    assert imported(archive, task="regression").target.task == "regression"


def test_a_names_file_in_an_archive(source, tmp_path, imported):
    expected = lay_out(source, "{n}.png")
    table(source / "train.txt", "{n}.png", header=(), label=lambda n: [n % 3], delimiter=" ")
    write(source / "labels.txt", "".join(f"{2 - at} {kind}\n" for at, kind in enumerate(reversed(KINDS))).encode())
    assert labels_of(imported(shutil.make_archive(tmp_path / "set", "zip", source))) == expected


@pytest.mark.parametrize(
    ("name", "header", "label"),
    [
        ("metadata.csv", ("file", "photographer"), lambda n: ["ab"[n % 2]]),
        ("metadata.csv", ("file", "width", "licence"), lambda n: [n, "CC"]),
        ("answers.csv", ("path", "label", "probability"), lambda n: ["moth", 0.5]),
        ("train.txt", (), lambda n: [n % 3]),
    ],
)
def test_class_folders_stand_beside_a_table_of_something_else(source, imported, name, header, label):
    expected = lay_out(source, "{kind}/{n}.png")
    table(source / name, "{kind}/{n}.png", header=header, label=label)
    assert labels_of(imported(source)) == expected


def test_a_table_corrects_class_folders_or_names_their_patients(source, imported):
    expected = lay_out(source, "{kind}/{n}.png", range(60))
    table(source / "labels.csv", "{n}.png", range(60), label=lambda n: [KINDS[n % 3] if n else "wasp"])
    assert labels_of(imported(source)) == expected | {"Käfer/0.png": "wasp"}
    table(source / "labels.csv", "{n}.png", range(60), ("file", "label", "Patient ID"), lambda n: [n % 3, n // 6])
    dataset = imported(source)
    assert labels_of(dataset) == expected
    assert len({(int(path.split("/")[1][:-4]) // 6, split) for path, split in splits_of(dataset).items()}) == 10


def test_a_name_that_fits_several_files_is_refused_unless_its_label_tells(source, imported, refusal):
    lay_out(source, "one/day1/{n}.png"), lay_out(source, "one/day2/{n}.png")
    listed = table(source / "one/labels.csv", "{n}.png")
    assert "line 2: '0.png' may be any of 'day1/0.png', 'day2/0.png'" in refusal(listed)
    assert "may be any of" in refusal(listed.parent)
    assert len(labels_of(imported(listed, root=str(source / "one/day2")))) == 12
    expected = {f"{kind}/{n}.png": kind for kind in KINDS for n in range(4)}
    for path in expected:
        write(source / "two" / path, noise(path))
    rows = [[path.split("/")[1], kind] for path, kind in expected.items()]
    assert labels_of(imported(write(source / "two/list.csv", delimited(rows)))) == expected


@pytest.mark.parametrize("namesake", ["other/5.png", "thumbs/images/5.png", "images/5.tif"])
def test_no_other_file_stands_in_for_a_lost_one(source, imported, namesake):
    lay_out(source, "images/{n}.png"), lay_out(source, namesake.replace("5", "{n}"))
    (source / "images/5.png").unlink()
    for spelling in ("images/{n}.png", "IMAGES/{n}.png"):
        dataset = imported(table(source / "labels.csv", spelling))
        assert [each["path"].lower() for each in dataset.skipped] == ["images/5.png"]


def test_tables_that_disagree_or_are_broken_are_not_passed_over(source, imported, refusal):
    expected = lay_out(source, "day{half}/{n}.png")
    first = table(source / "labels_a.csv", "{n}.png")
    second = table(source / "labels_b.csv", "{n}.png", label=lambda n: [KINDS[n % 2]])
    assert "'labels_a.csv', 'labels_b.csv' give the same images different labels" in refusal(source)
    assert labels_of(imported(source, labels=str(first))) == expected
    second.unlink()
    write(first, first.read_bytes() + b"3.png,moth,wasp")
    assert "labels_a.csv, line 14: found 3 cells" in refusal(source)


def test_labels_as_one_json_object(source, imported):
    expected = lay_out(source, "{n}.png")
    write(source / "labels.json", json.dumps(expected, indent=1).encode())
    assert labels_of(imported(source)) == expected


def test_a_table_of_species_overrules_folders_of_sites(source, imported):
    expected = lay_out(source, "pond {half}/{n}.png")
    table(source / "survey.csv", "{n}.png", header=("photo", "Species"))
    assert labels_of(imported(source)) == expected


def test_a_class_is_taken_by_its_name_rather_than_its_number(source, imported):
    expected = lay_out(source, "{n}.png")
    table(source / "a.csv", "{n}.png", header=("file", "label", "label_name"), label=lambda n: [n % 3, KINDS[n % 3]])
    assert labels_of(imported(source)) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        "{kind}.{n}.png",
        "a/train/{kind}_{n}.png",
        "{kind} ({n}).png",
        "{n:03}-{kind}.png",
        "{kind}_f{n}e_a.png",
        "IMG_{n}_{kind}.png",
    ],
)
def test_classes_in_file_names(source, imported, pattern):
    expected = lay_out(source, pattern)
    unlabelled = lay_out(source, "a/test1/{n}.png", range(3))
    dataset = imported(source)
    assert (labels_of(dataset), dataset.sizes["test"]) == (expected, 3)
    assert [each["path"] for each in dataset.skipped] == list(unlabelled)


def test_a_cameras_names_are_no_classes(source, refusal):
    lay_out(source, "IMG_{n}.png"), lay_out(source, "DSC{n}.png")
    assert "no class folders" in refusal(source)


@pytest.mark.parametrize("train", ["train/{kind}", "train/train/{kind}", "{kind}"])
@pytest.mark.parametrize("test", ["test", "test/test", "test/unknown", "test/batch{half}"])
def test_an_unlabelled_test_folder_is_no_class(source, imported, train, test):
    expected = lay_out(source, f"{train}/{{n}}.png")
    lay_out(source, f"{test}/{{n}}.png", range(4))
    dataset = imported(source)
    assert (labels_of(dataset), len(dataset.skipped)) == (expected, 4)
    assert noted(dataset, "4 images with no labels")


def test_split_folders_that_were_unpacked_into_themselves(source, imported):
    expected = lay_out(source, "seg_train/seg_train/{kind}/{n}.png") | lay_out(
        source, "seg_test/seg_test/{kind}/{n}.png"
    )
    dataset = imported(source)
    assert (labels_of(dataset), dataset.sizes["test"]) == (expected, 12)
