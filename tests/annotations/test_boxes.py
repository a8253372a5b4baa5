"""Boxes, as each tool exports them."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from labelformat import formats
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from stoker.datasets.dense.boxes import CROWD, DIFFICULT, DONT_CARE, NO_CLASS, PLAIN
from stoker.datasets.dense.formats import json_stream
from tests.annotations import writers
from tests.annotations.writers import (
    HEIGHT,
    NAMES,
    WIDTH,
    WRITERS,
    boxed,
    boxes_of,
    each_image,
    photo,
    said,
    some_boxes,
    splits_of,
    write,
    write_photos,
)

BOXES = some_boxes()


def test_every_format_gives_the_same_dataset(tmp_path, imported):
    first, *others = (imported(boxed(tmp_path / writer.__name__, writer)) for writer in WRITERS)
    assert (first.target.task, first.classes, boxes_of(first)) == ("detection", NAMES, BOXES)
    assert all(first.sizes.values())
    for other, writer in zip(others, WRITERS[1:], strict=True):
        assert (other.classes, boxes_of(other), splits_of(other)) == (NAMES, BOXES, splits_of(first)), writer
        assert not other.skipped + other.oddities, writer
    for name, split, index in each_image(first):
        assert np.array_equal(split.image(index), photo(name))


def test_outside_readers_agree(tmp_path, imported):
    boxes = {name: [("cat", *box[1:]) for box in own] for name, own in BOXES.items() if own}
    folders = {writer.__name__: boxed(tmp_path / writer.__name__, writer, boxes) for writer in WRITERS[:6]}
    readers = {
        "coco": formats.COCOObjectDetectionInput(folders["coco"] / "annotations/instances.json"),
        "yolo": formats.YOLOv8ObjectDetectionInput(folders["yolo"] / "data.yaml", "train"),
        "kitti": formats.KittiObjectDetectionInput(folders["kitti"] / "labels", "cat"),
        "voc": formats.PascalVOCObjectDetectionInput(folders["voc"] / "Annotations", "cat"),
        "cvat": formats.CVATObjectDetectionInput(folders["cvat"] / "annotations.xml"),
    }
    for name, reader in readers.items():
        ours = boxes_of(imported(folders[name]))
        theirs = {label.image.filename: label.objects for label in reader.get_labels()}
        assert ours.keys() == theirs.keys()
        for image, objects in theirs.items():
            # It takes VOC's numbers as they stand, though those count from 1.
            shift = [name == "voc"] * 2 + [0, 0]
            corners = [
                np.subtract([box.xmin, box.ymin, box.xmax, box.ymax], shift) for box in (each.box for each in objects)
            ]
            assert [box[0] for box in ours[image]] == [each.category.name for each in objects]
            np.testing.assert_allclose([box[1:] for box in ours[image]], corners, atol=0.01, err_msg=name)

    theirs, ours = COCO(folders["coco"] / "annotations/instances.json"), boxes_of(imported(folders["coco"]))
    for image in theirs.imgs.values():
        sides = [[x0, y0, x1 - x0, y1 - y0] for _, x0, y0, x1, y1 in ours[image["file_name"]]]
        assert sides == [each["bbox"] for each in theirs.imgToAnns[image["id"]]]


@pytest.mark.parametrize("writer", WRITERS)
def test_odd_labels_are_named_and_cost_nothing_else(source, imported, writer):
    boxes = BOXES | {"flat.png": [("cat", 5, 5, 5, 20), ("cat", 1, 2, 9, 8)], "ghost.png": [("cat", 1, 1, 9, 9)]}
    boxes |= {"beyond.png": [("cat", 70, 1, 80, 9), ("cat", 50, 10, 75, 20)], "torn.png": [("cat", 1, 1, 9, 9)]}
    boxed(source, writer, boxes)
    (source / "images/ghost.png").unlink()
    (source / "images/torn.png").write_bytes(b"\x89PNG")
    dataset = imported(source)
    assert boxes_of(dataset) == BOXES | {"flat.png": [("cat", 1, 2, 9, 8)], "beyond.png": [("cat", 50, 10, WIDTH, 20)]}
    assert [(each["path"], each["problem"].split(",")[0]) for each in dataset.oddities] == [
        ("images/beyond.png", "a box lies outside the image"),
        ("images/beyond.png", "a box sticks out of the image"),
        ("images/flat.png", "a box has no area"),
    ]
    assert len(dataset.skipped) == 2
    assert all(name in said(dataset) for name in ("ghost", "torn", "flat", "beyond"))


def test_regions_to_ignore_are_flagged(tmp_path, imported):
    boxes = {"a.png": [("cat", 1, 1, 9, 9), ("cat", 2, 2, 30, 30)], "b.png": [("cat", 1, 1, 9, 9)]}

    def flags(folder):
        dataset = imported(folder, val=0, test=0)
        found = dataset.split("train").boxes(0)
        return found.flags.tolist(), found.classes.tolist()[1], dataset.amounts["train"][0]

    file = boxed(tmp_path / "coco", writers.coco, boxes) / "annotations/instances.json"
    write(file, file.read_text().replace('28], "iscrowd": 0', '28], "iscrowd": 1'))
    assert flags(tmp_path / "coco") == ([PLAIN, CROWD], 0, 2)
    file = boxed(tmp_path / "voc", writers.voc, boxes) / "Annotations/a.xml"
    part = "<part><name>head</name><bndbox><xmin>3</xmin><ymin>3</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
    write(file, file.read_text().replace("0</difficult><bndbox><xmin>3", f"1</difficult>{part}<bndbox><xmin>3"))
    assert flags(tmp_path / "voc") == ([PLAIN, DIFFICULT], 0, 2)
    boxes["a.png"][1] = ("DontCare", 2, 2, 30, 30)
    write(tmp_path / "kitti/calib/a.txt", "P0: " + "7.07e+02 " * 12)
    assert flags(boxed(tmp_path / "kitti", writers.kitti, boxes)) == ([PLAIN, DONT_CARE], NO_CLASS, 2)


def test_a_class_can_be_ignored(source, imported, refusal):
    dataset = imported(boxed(source, writers.voc), ignore="cat")
    assert dataset.classes == NAMES[1:]
    assert "Did you mean" in refusal(source, ignore="cats")


def test_voc_is_paired_by_stem_and_measured(source, imported):
    write_photos(source / "JPEGImages", BOXES)
    writers.voc(source, dict(list(BOXES.items())[:6]), size=(0, 0))
    writers.voc(source, dict(list(BOXES.items())[6:]), size=(640, 400))
    for file in source.glob("Annotations/*"):
        write(file, file.read_text().replace(f"{file.stem}.png", "shot 1 & more"))
    shutil.copy(source / "Annotations/shot 1.xml", source / "Annotations/copy.xml")
    write(source / "Annotations/shot 2.xml", "<annotation><object>")
    dataset = imported(source)
    assert boxes_of(dataset) == {name: own for name, own in BOXES.items() if name != "shot 2.png"}
    assert [each["path"] for each in dataset.skipped] == ["Annotations/copy.xml", "JPEGImages/shot 2.png"]
    assert "In 6 images, the labels record another size, and the image's own was used" in said(dataset)


def test_labels_of_images_that_were_shrunk_since_are_scaled(source, imported):
    write_photos(source, BOXES)
    larger = {name: [(label, *(4 * each for each in box)) for label, *box in own] for name, own in BOXES.items()}
    writers.coco(source, larger, size=(4 * WIDTH, 4 * HEIGHT))
    assert boxes_of(dataset := imported(source)) == BOXES
    assert "they were scaled to the image" in said(dataset)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ("train: ../train/images\nvalidation: ../held/images\nnc: 3", ["0", "1", "2"]),
        ("path: ../datasets/x\ntrain: [train/images]\nval: held/images\nnames: {0: a, 1: no, 2: c}", ["a", "c", "no"]),
        ("train: /content/x/train/images\nval: some.txt\nnames: [a, b, c]", ["a", "b", "c"]),
    ],
)
def test_the_forms_of_data_yaml(source, imported, settings, names):
    boxed(source / "train", writers.yolo)
    boxed(source / "held", writers.yolo, {"x.png": [("cat", 1, 1, 9, 9)]})
    for file in source.glob("*/data.yaml"):
        file.unlink()
    write(source / "some.txt", "./held/images/x.png")
    (source / "train/labels/shot 0.txt").unlink()
    for given in (source, write(source / "data.yaml", settings)):
        dataset = imported(given)
        assert (dataset.classes, dataset.sizes) == (names, {"train": 12, "val": 1, "test": 0})
    assert "Took 1 image with no labels for background" in said(dataset)


def test_yolo_rows_with_scores_keypoints_and_mistakes(source, imported):
    write_photos(source, ["a.png", "b.png"])
    write(source / "a.txt", "\ufeff0 0.5 0.5 0.5 0.5 0.93\r\n1\t0.25 0.25 0.25 0.25 0.1 0.1 2 0.3 0.3 0\r\n")
    write(source / "b.txt", "0 0,5 0,5 0,25 0,5\n0 0.5 nan 0.1 0.1\n0 30 20 10 10\n")
    write(source / "classes.txt", "speed limit 30\nspeed limit 50\n")
    dataset = imported(source)
    assert boxes_of(dataset) == {
        "a.png": [("speed limit 30", 16, 10, 48, 30), ("speed limit 50", 8, 5, 24, 15)],
        "b.png": [("speed limit 30", 24, 10, 40, 30)],
    }
    assert [each["detail"][:13] for each in dataset.oddities] == ["b.txt, line 2", "b.txt, line 3"]


@pytest.mark.parametrize(
    "table",
    [
        "sep=;\na.png;8,0;1.0E1;24;30;\x1b[32mcat\x1b[0m;\nb.png;8;10;24;30;cat;",
        "image;x;y;w;h;label\na;8;10,0;16;20;cat\nb;8;10;16;20;cat",
        'image_id,width,height,bbox,class\na,64,40,"[8, 10, 16, 20]",cat\nb,64,40,"[8.0, 10, 16, 20]",cat',
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.125,0.375,0.25,0.75\nb,cat,0.125,0.375,0.25,0.75",
        "Boxes of May\nfile\tx_center\ty_center\twidth\theight\tclass\nC:\\x\\a.png\t16\t20\t16\t20\tcat\n"
        "\nb.jpg\t16\t20\t16\t20\tcat",
    ],
)
def test_the_forms_of_a_table(source, imported, table):
    write_photos(source, ["a.png", "b.png"])
    boxes = [("cat", 8, 10, 24, 30)]
    assert boxes_of(imported(write(source / "x.csv", table))) == {"a.png": boxes, "b.png": boxes}


def test_a_patient_in_a_table_stays_in_one_split(source, imported):
    write_photos(source, [f"{number}.png" for number in range(40)])
    rows = (f"{number}.png,P{number % 8},1,1,9,9\n" for number in range(40))
    write(source / "boxes.csv", "file,patient_id,xmin,ymin,xmax,ymax\n" + "".join(rows))
    splits = splits_of(dataset := imported(source))
    assert len({(int(name[:-4]) % 8, split) for name, split in splits.items()}) == 8
    assert (set(splits.values()), "patient_id" in said(dataset)) == ({"train", "val", "test"}, True)


def test_rotated_boxes_become_the_upright_box_around_them(tmp_path, imported):
    write_photos(tmp_path / "studio", ["a.png"])
    turned = writers.region(x=50, y=25, width=25, height=25, rotation=90, rectanglelabels=["cat"])
    write(tmp_path / "studio/export.json", [writers.task("a.png", [turned])])
    assert boxes_of(imported(tmp_path / "studio")) == {"a.png": [("cat", 22, 10, 32, 26)]}
    file = boxed(tmp_path / "cvat", writers.cvat, {"a.png": [("cat", 10, 15, 30, 25)]}) / "annotations.xml"
    write(file, file.read_text().replace("<box ", '<box rotation="90" '))
    assert boxes_of(imported(tmp_path / "cvat")) == {"a.png": [("cat", 15, 10, 25, 30)]}


def test_labelme_files_that_hold_their_images(source, imported):
    boxed(source, writers.labelme)
    for image in source.glob("images/*.png"):
        content = json.loads(image.with_suffix(".json").read_text())
        write(image.with_suffix(".json"), content | {"imageData": base64.b64encode(image.read_bytes()).decode()})
        image.unlink()
    assert boxes_of(imported(source)) == BOXES


def test_images_that_nobody_has_labelled_yet_are_not_background(source, imported):
    write_photos(source / "images", [*BOXES, *(f"new {number}.png" for number in range(13))])
    write_photos(source / "test", ["unknown.png"])
    write_photos(source / "negatives", ["empty.png"])
    writers.voc(source, BOXES)
    assert boxes_of(dataset := imported(source)) == BOXES | {"empty.png": []}
    assert (len(dataset.skipped), "unlabelled=background" in said(dataset)) == (14, True)
    assert len(boxes_of(imported(source, unlabelled="background"))) == 27


def turned_photo(path, orientation):
    """Stored with a white patch at 4, 6 to 20, 16. Gives the patch's box in the upright picture."""
    pixels = photo(path.name) // 4
    pixels[6:16, 4:20] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(write(path, ""), quality=98, exif=exif)
    return ImageOps.exif_transpose(Image.open(path)).convert("L").point(lambda level: 255 * (level > 160)).getbbox()


@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
def test_labels_turn_with_their_photos(source, imported, drawn_on):
    """Only quarter turns show which picture was labelled, and the others follow them."""
    expected = {}
    for orientation in range(1, 9):
        name = f"{orientation}.jpg"
        expected[name] = [("cat", *turned_photo(source / "images" / name, orientation))]
        is_swapped = drawn_on == "upright" and orientation > 4
        boxes = expected[name] if drawn_on == "upright" else [("cat", 4, 6, 20, 16)]
        writers.voc(source, {name: boxes}, size=(HEIGHT, WIDTH) if is_swapped else (WIDTH, HEIGHT))
    dataset = imported(source)
    assert boxes_of(dataset) == expected
    for _, split, index in each_image(dataset):
        left, top, right, bottom = split.boxes(index).corners[0].astype(int)
        assert split.image(index)[top:bottom, left:right].mean() > 240


def test_a_turn_that_nothing_shows_is_said_and_can_be_set(source, imported):
    upright = turned_photo(source / "images/a.jpg", 6)
    writers.yolo(source, {"a.jpg": [("cat", 4, 6, 20, 16)]})
    assert "drawn_on=stored" in said(imported(source))
    assert boxes_of(imported(source, drawn_on="stored")) == {"a.jpg": [("cat", *upright)]}


def test_a_damaged_file_is_refused_by_name(source, refusal):
    file = boxed(source, writers.coco) / "annotations/instances.json"
    write(file, file.read_text()[:-50])
    assert "annotations/instances.json cannot be read as COCO" in refusal(source)


def test_json_is_read_in_pieces_as_it_is_whole(monkeypatch):
    content = {
        "info": {"a": [1]},
        "n": 12345.5e10,
        "images": [{"x": 'a"]'}, 1234567, 1.5e-7, []],
        "none": [],
        "z": [None],
    }
    for chunk in range(1, 12):
        monkeypatch.setattr(json_stream, "_CHUNK", chunk)
        found = list(json_stream.items(io.StringIO(json.dumps(content, indent=chunk % 2 or None))))
        assert found == [(key, item) for key in ("images", "z") for item in content[key]]
