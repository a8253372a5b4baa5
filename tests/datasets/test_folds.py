from collections import Counter

import numpy as np
import pytest

from stoker.datasets.families import open_dataset
from stoker.datasets.importer import import_dataset
from stoker.runtime.errors import StokerError
from stoker.runtime.folds import Fold, fold_id
from stoker.spec.data import DataSpec
from tests.datasets.samples import SPLITS, fill, noise, noted, pixels_of, splits_of, write


def folds_of(dataset, total):
    ids = (fold_id(dataset.folder.name, Fold(number + 1, total)) for number in range(total))
    return [open_dataset(dataset.folder.with_name(each)) for each in ids]


def patients(source, heading, name=lambda patient: f"P{patient}"):
    rows = [f"file,diagnosis,{heading}"]
    for patient in range(30):
        paths = fill(source, {f"images/{patient}": 2 + patient % 3})
        rows += [f"{path},{'ill' if patient % 2 else 'well'},{name(patient)}" for path in paths]
    return write(source / "labels.csv", "\n".join(rows).encode())


def sides_of_patients(dataset):
    return {(path.split("/")[1], split) for path, split in splits_of(dataset).items()}


@pytest.mark.parametrize(
    "heading", ["patient_id", "PatientID", "SUBJECT", "Site", "Participant No.", "Patient (ID)", "imaging_site"]
)
def test_a_column_that_names_a_patient_groups_the_split(source, imported, heading):
    dataset = imported(patients(source, heading))
    assert len(sides_of_patients(dataset)) == 30 and all(dataset.sizes.values())
    assert dataset.classes == ["ill", "well"] and noted(dataset, f"'{heading}' as the group")


def test_grouping_can_be_turned_off_and_one_site_is_no_group(source, imported):
    assert len(sides_of_patients(imported(patients(source, "patient"), group="none", label_column="diagnosis"))) > 30
    assert all(imported(patients(source, "site", lambda _: "Oslo")).sizes.values())


def test_each_image_is_held_out_once_with_its_own_pixels_and_label(source, imported):
    fill(source, {"train/a": 41, "train/b": 15, "test/a": 9, "test/b": 5})
    dataset = imported(source)
    pixels, folds = pixels_of(dataset), folds_of(dataset, 5)
    assert Counter(path for fold in folds for path in fold.split("test").paths) == Counter(list(pixels))
    for fold in folds:
        assert fold.counts == {"train": {"a": 36, "b": 14}, "val": {"a": 4, "b": 2}, "test": {"a": 10, "b": 4}}
        assert all(np.array_equal(image, pixels[path]) for path, image in pixels_of(fold).items())
        for split in map(fold.split, SPLITS):
            assert [fold.classes[label] for label in split.labels] == [path.split("/")[1] for path in split.paths]


def test_no_patient_and_no_copy_is_on_two_sides_of_a_fold(source, imported):
    table = patients(source, "patient")
    write(source / "images/7/0.png", noise("images/20/0.png"))
    for fold in folds_of(imported(table), 4):
        assert len(sides_of_patients(fold)) == 30
        for split in SPLITS:
            owners = [path.split("/")[1] for path in fold.split(split).paths]
            pairs = set(zip(owners, fold.units(split).tolist(), strict=True))
            assert len(pairs) == len(set(owners)) == len(set(fold.units(split))) + ("7" in owners)
        assert splits_of(fold)["images/7/0.png"] == splits_of(fold)["images/20/0.png"]
        assert all(9 <= count <= 14 for count in fold.counts["test"].values()) and fold.sizes["val"]


def test_each_fold_gets_low_and_high_values(source, imported):
    rows = [f"{path},{number * 1.5 + 0.25}" for number, path in enumerate(fill(source, {"images": 60}))]
    dataset = imported(write(source / "sizes.csv", "\n".join(["file,size", *rows]).encode()))
    assert np.ptp([fold.split("test").labels.mean() for fold in folds_of(dataset, 3)]) <= 3


def test_a_fold_of_few_groups_still_has_a_val_split(source, imported):
    for fold in folds_of(imported(patients(source, "site", lambda patient: f"S{patient // 6}")), 5):
        assert fold.sizes == {"train": 54, "val": 18, "test": 18}


def test_a_note_says_where_copies_have_merged_groups(source, imported):
    table = patients(source, "patient")
    assert not noted(imported(table), "Copies join")
    for patient in range(1, 20):
        write(source / f"images/{patient}/0.png", noise("images/0/0.png"))
    assert noted(imported(table), "Copies join 20 groups into one, of 59 images")


def test_more_folds_than_groups_are_refused(source, imported):
    with pytest.raises(StokerError, match="there are only 30"):
        folds_of(imported(patients(source, "patient")), 31)


def test_texts_are_dealt_by_their_groups_too(source, versions):
    rows = [f"order {n} of this customer is late again,{'ab'[n // 3 % 2]},{n // 3}" for n in range(60)]
    table = write(source / "mails.csv", "\n".join(["text,label,patient_id", *rows]).encode())
    import_dataset(DataSpec(path=str(table)), versions / "texts", previous=None, progress=lambda *_: None)
    folds = folds_of(open_dataset(versions / "texts"), 5)
    assert len({path for fold in folds for path in fold.paths("test")}) == 60
    for fold in folds:
        sides = {(int(str(text).split()[1]) // 3, split) for split in SPLITS for text in fold.contents(split)}
        assert len(sides) == 20 and fold.counts["test"] == {"a": 6, "b": 6}
        assert fold.examples("test", indices=[4])["texts"][0]["path"] == fold.paths("test")[4]
