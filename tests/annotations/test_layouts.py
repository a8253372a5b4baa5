"""Which task a source is for, which splits it brings, and where it may be kept."""

import shutil

import numpy as np
import pytest

from stoker.datasets.families import survey
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.annotations import writers
from tests.annotations.test_masks import TRUTHS, agreement, masked, truth
from tests.annotations.writers import boxed, boxes_of, photo, said, some_boxes, splits_of, write, write_photos
from tests.datasets.test_s3 import bucket, client, upload  # noqa: F401

BOXES = some_boxes()
NUMBERED = [f"{number}.jpg" for number in range(6)]


def task_of(path, **options):
    return survey(DataSpec(path=str(path), **options)).task


def class_folders(folder, names=("cats", "dogs")):
    for name in names:
        for file in NUMBERED:
            write(folder / name / file, photo(name + file))
    return folder


@pytest.mark.parametrize("names", [("masks", "hats"), ("labels", "photos", "receipts"), ("with_mask", "without_mask")])
def test_a_class_may_be_called_masks(source, names):
    assert task_of(class_folders(source, names)) == "classification"


def test_drawings_in_a_class_called_masks_are_no_masks(source):
    for name in ("masks", "hats"):
        for number, mask in TRUTHS.items():
            write(source / name / f"{number}.png", mask * 100)
    assert task_of(source) == "classification"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("{folder}/{number}.txt", "a photo of 2 cats"),
        ("{folder}/{number}.json", {"camera": "x", "shapes": "round"}),
        ("{folder}/{number}.xml", "<xmpmeta/>"),
        ("{folder}/{number}_mask.png", truth(0) * 100),
        ("{folder}/{number}.png", truth(0) * 100),
        ("cats/0.txt", "0 0.5 0.5 0.2 0.2"),
        ("cats/0.xml", "<annotation></annotation>"),
        ("info.json", {"images": [{"id": 1, "file_name": "0.jpg"}], "annotations": [{"image_id": 1, "caption": "a"}]}),
        ("settings.yaml", "names: [cats, dogs]"),
        ("broken.json", '{"images": ['),
    ],
)
def test_files_beside_class_folders_change_nothing(source, name, content):
    class_folders(source)
    for folder in ("cats", "dogs"):
        for number in range(6):
            write(source / name.format(folder=folder, number=number), content)
    assert task_of(source) == "classification"


def test_the_task_takes_masks_out_of_class_folders(source, imported):
    for folder in ("cats", "dogs"):
        masked(source / folder, np.array, "{}_mask.png", "{}.jpg")
    assert sum(imported(source, task="segmentation").sizes.values()) == 12


@pytest.mark.parametrize(
    ("names", "asks"),
    [
        (("COVID", "Normal"), True),
        (("train/COVID-19", "train/Normal", "test/Normal"), True),
        (("grade 0", "grade 1"), True),
        (("Tile 1", "Tile 2"), False),
        (("site_north", "site_south"), False),
        (("train", "test"), False),
    ],
)
def test_folders_of_images_and_masks_may_be_classes(source, names, asks):
    for name in names:
        masked(source / name, np.array)
    if asks:
        with pytest.raises(StokerError, match="task=segmentation or task=classification"):
            task_of(source)
    assert task_of(source, task="segmentation" if asks else None) == "segmentation"


def test_masks_do_not_silently_overrule_a_table_of_classes(source):
    masked(source, np.array)
    write(
        source / "labels.csv", "\n".join(["image,label", *(f"images/{name}.png,masks/{name}.png" for name in TRUTHS)])
    )
    assert task_of(source) == "segmentation"
    rows = (f"images/{name}.png,{'ab'[number % 2]}" for number, name in enumerate(TRUTHS))
    write(source / "labels.csv", "\n".join(["image,label", *rows]))
    with pytest.raises(StokerError, match="a table of labels"):
        task_of(source)
    assert task_of(source, task="classification") == "classification"


def test_where_two_readings_are_likely_it_asks(tmp_path):
    folder = class_folders(tmp_path / "boxes")
    for label, name in enumerate(("cats", "dogs")):
        for number in range(6):
            write(folder / name / f"{number}.txt", f"{label} 0.5 0.5 0.2 0.2")
    with pytest.raises(StokerError, match="task=detection or task=classification"):
        task_of(folder)
    assert [task_of(folder, task=task) for task in ("detection", "classification")] == ["detection", "classification"]
    for number in range(6):
        write(folder / "cats" / f"{number}.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.1 0.1")
    assert task_of(folder) == "detection"

    writers.voc(
        folder := masked(tmp_path / "both", np.array), {f"{name}.png": [("cat", 1, 1, 9, 9)] for name in TRUTHS}
    )
    with pytest.raises(StokerError, match="task=segmentation or task=detection"):
        task_of(folder)


def test_labels_that_do_not_suit_are_refused_with_the_fix(tmp_path, refusal):
    assert "Set task=detection" in refusal(boxed(tmp_path / "boxes", writers.voc), task="segmentation")
    assert "set task=segmentation" in refusal(masked(tmp_path / "masks", np.array), task="detection")
    assert "has no masks or outlines" in refusal(class_folders(tmp_path / "classes"), task="segmentation")
    assert "is named after an image" in refusal(masked(tmp_path / "unpaired", np.array, "masks/9{}.png"))
    assert "has no effect" in refusal(tmp_path / "classes", ignore="cats")
    assert "keep their aspect" in refusal(tmp_path / "boxes", resize="crop")
    for file in boxed(tmp_path / "pixels", writers.yolo).glob("labels/*"):
        write(file, "0 30 20 10 10")
    assert "YOLO's coordinates run from 0 to 1" in refusal(tmp_path / "pixels")


def parts():
    names = list(BOXES)
    return {"train": names[:7], "val": names[7:9], "test": names[9:]}


EXPECTED = {name: split for split, names in parts().items() for name in names}


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_split_folders_that_each_hold_their_labels(source, imported, writer):
    for split, names in parts().items():
        boxed(source / "export" / split.replace("val", "valid"), writer, {name: BOXES[name] for name in names})
    assert (splits_of(dataset := imported(source)), boxes_of(dataset)) == (EXPECTED, BOXES)


def test_splits_whose_images_have_the_same_names(source, imported):
    for shift, split in enumerate(("train2017", "val2017")):
        write(source / split / "1.png", photo(split))
        boxes = {"1.png": [("cat", shift, 1, 9, 9)], "2.png": [("cat", 1, 1, 9, 9)]}
        writers.coco(source, boxes, f"annotations/instances_{split}.json")
    write(source / "val2017/2.png", photo(2))
    dataset = imported(source)
    assert [dataset.split(split).boxes(0).corners[0, 0] for split in ("train", "val")] == [0, 1]
    assert (dataset.sizes["val"], [each["path"] for each in dataset.skipped]) == (2, ["2.png"])


def test_splits_by_the_names_of_label_files(source, imported):
    write_photos(source / "images", BOXES)
    writers.coco(source, BOXES, "all.json")
    for split, names in parts().items():
        writers.coco(source, {name: BOXES[name] for name in names}, f"{split}.json")
    assert (splits_of(dataset := imported(source)), boxes_of(dataset)) == (EXPECTED, BOXES)
    assert boxes_of(imported(source / "train.json")).keys() == set(parts()["train"])


@pytest.mark.parametrize(("file", "line"), [("ImageSets/Main/{}.txt", "{stem}"), ("{}.txt", "/home/x/images/{name}")])
def test_splits_in_lists(source, imported, file, line):
    boxed(source, writers.voc, BOXES | {"unlisted.png": []})
    lists = parts() | {"trainval": [*parts()["train"], *parts()["val"], "gone.png"], "cat_test": parts()["train"]}
    for split, names in lists.items():
        write(source / file.format(split), "\n".join(line.format(name=name, stem=name[:-4]) for name in names))
    assert splits_of(dataset := imported(source)) == EXPECTED
    assert ("gone" in said(dataset), "unlisted" in said(dataset)) == (True, True)


def test_a_val_that_repeats_train_is_drawn_anew(source, imported):
    write(boxed(source, writers.yolo) / "data.yaml", "train: images\nval: images\nnc: 3")
    assert ((dataset := imported(source)).sizes["val"], "only repeats" in said(dataset)) == (1, True)


def test_tiles_that_each_number_their_images(source, imported):
    for tile in range(3):
        for number in range(4):
            write(source / f"Tile {tile}/images/part_{number}.jpg", photo((tile, number)))
            write(source / f"Tile {tile}/masks/part_{number}.png", truth(tile))
    (source / "Tile 1/images/part_0.jpg").unlink()
    (source / "Tile 2/masks/part_0.png").unlink()
    held = write(source.parent / "held.txt", "\n".join(f"Tile {tile}/images/part_3.jpg" for tile in range(3)))
    dataset = imported(source, test_list=str(held))
    assert [each["path"] for each in dataset.skipped] == ["Tile 1/masks/part_0.png", "Tile 2/images/part_0.jpg"]
    assert all(np.array_equal(dataset.split("test").mask(tile), truth(tile)) for tile in range(3))
    assert imported(source, test_list=str(write(held, "part_3\npart_2.jpg"))).sizes["test"] == 6
    grouped = imported(source, group=r"Tile \d")
    assert [len({path[:6] for path in grouped.split(split).paths}) for split in grouped.sizes] == [1, 1, 1]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(tmp_path, imported, kind):
    for name in ("boxes", "masks", "classes"):
        {
            "boxes": lambda at: boxed(at, writers.yolo),
            "masks": lambda at: masked(at, np.array),
            "classes": class_folders,
        }[name](tmp_path / name)
    packed = {
        name: shutil.make_archive(tmp_path / name, kind, tmp_path, name) for name in ("boxes", "masks", "classes")
    }
    assert splits_of(dataset := imported(packed["boxes"])) == splits_of(imported(tmp_path / "boxes"))
    assert (boxes_of(dataset), agreement(imported(packed["masks"]))) == (BOXES, 1)
    assert task_of(packed["classes"]) == "classification"


def test_a_prefix_in_a_bucket(client, bucket, source, imported):  # noqa: F811
    upload(client, bucket, boxed(source, writers.voc, boxes := some_boxes(4)))
    assert boxes_of(imported(f"s3://{bucket}/pets")) == boxes


def test_an_edited_label_is_a_new_version(source):
    before = survey(DataSpec(path=str(boxed(source, writers.yolo))))
    assert survey(DataSpec(path=str(source), task="detection")) == before
    write(source / "labels/shot 1.txt", "0 0.5 0.5 0.1 0.1")
    assert survey(DataSpec(path=str(source))).id != before.id
