"""Stored images: their sizes and depths, reading parts of them, and reading other files alike."""

import pickle

import numpy as np
import pytest
from PIL import Image

from stoker.datasets.dense.boxes import IGNORE
from stoker.datasets.dense.family import read_labelled
from stoker.datasets.dense.overlays import colours, draw
from stoker.datasets.dense.packed import LEVELS
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.annotations import writers
from tests.annotations.test_masks import COLOURS, TRUTHS, agreement, masked, with_palette
from tests.annotations.writers import boxed, boxes_of, each_image, photo, said, some_boxes, splits_of, write


def test_any_window_of_any_level(source, imported):
    pixels, mask = photo(0, 333, 1101), photo(1, 111, 367)[..., 0].repeat(3, 0).repeat(3, 1) // 128
    write(source / "images/a.png", pixels)
    write(source / "masks/a.png", mask)
    train = pickle.loads(pickle.dumps(imported(source).split("train")))
    image, rng = Image.fromarray(pixels), np.random.default_rng(0)
    for level in range(LEVELS):
        height, width = train.shape(0, level)
        middles = [(np.arange(side) << level) + (1 << level) // 2 for side in (height, width)]
        whole = train.mask(0, level=level)
        assert np.array_equal(train.image(0, level=level), image)
        assert np.array_equal(whole[:-1, :-1], mask[np.ix_(middles[0][:-1], middles[1][:-1])])
        for top, left in [(-3, -2), (height - 1, width - 1), (height, 0), *rng.integers(0, (height, width), (5, 2))]:
            part = np.s_[max(top, 0) : top + 9, max(left, 0) : left + 7]
            assert np.array_equal(train.image(0, (top, left, 9, 7), level), np.asarray(image)[part])
            assert train.mask(0, (top, left, 9, 7), level).shape == whole[part].shape
            assert (
                top >= height - 1
                or left >= width - 1
                or np.array_equal(train.mask(0, (top, left, 9, 7), level), whole[part])
            )
        image = image.reduce(2)


@pytest.mark.parametrize(("side", "stored"), [(900, [512, 1024]), (30, [1100, 2200])])
def test_photos_are_shrunk_only_if_their_objects_stay_large(source, imported, side, stored):
    file = write(source / "images/a.jpg", Image.fromarray(photo(0, 22, 11)).resize((2200, 1100)))
    writers.coco(source, boxes := {"a.jpg": [("cat", 100, 50, 100 + side, 50 + side)]}, size=(2200, 1100))
    dataset = imported(source)
    train, (pixels, original) = dataset.split("train"), dataset.preparation.read_scaled(file)
    assert (train.shapes.tolist(), train.originals.tolist(), boxes_of(dataset)) == ([stored], [[1100, 2200]], boxes)
    assert (np.array_equal(pixels, train.image(0)), original) == (True, (1100, 2200))
    assert train.boxes(0).corners[0, 0] == pytest.approx(100 * stored[1] / 2200)
    assert dataset.objects["sides"][1] == pytest.approx(side * stored[1] / 2200)
    assert imported(source, size=110).split("train").shapes.tolist() == [[55, 110]]


def test_16_bit_images_share_one_range(source, imported):
    for name, mask in TRUTHS.items():
        write(
            source / f"images/{name}.tif",
            300 + (100 + 10 * int(name)) * mask.astype(np.uint16) + photo(name)[..., 0] // 16,
        )
        write(source / f"masks/{name}.png", mask)
    dataset = imported(source)
    assert (dataset.preparation.channels, "became black" in said(dataset), agreement(dataset)) == (1, True, 1)
    images = {name: split.image(index) for name, split, index in each_image(dataset)}
    assert 160 < images["0.tif"].max() < 190 < 250 < images["5.tif"].max()
    assert np.array_equal(dataset.preparation.read_scaled(source / "images/2.tif")[0], images["2.tif"])


@pytest.fixture
def evaluated(tmp_path_factory):
    def run(path, dataset, split=None, **options):
        spec, scratch = DataSpec.parse({"path": str(path), **options}), tmp_path_factory.mktemp("scratch")
        return read_labelled(spec, dataset.target, dataset.preparation, scratch, lambda *_: None, split)

    return run


def test_other_boxes_are_read_in_the_models_classes(tmp_path, imported, evaluated):
    known, boxes = imported(boxed(tmp_path / "known", writers.coco)), {"new.png": [(writers.NAMES[2], 1, 2, 30, 20)]}
    other = evaluated(boxed(tmp_path / "other", writers.voc, boxes), known)
    assert (other.classes, other.sizes["test"], boxes_of(other)) == (known.classes, 1, boxes)
    with pytest.raises(StokerError, match="does not know 'dog'"):
        evaluated(boxed(tmp_path / "dogs", writers.voc, {"new.png": [("dog", 1, 2, 30, 20)]}), known)
    with pytest.raises(StokerError, match="no val images"):
        evaluated(tmp_path / "other", known, "val")


def test_class_numbers_mean_what_they_did_in_training(tmp_path, imported, evaluated):
    write(boxed(tmp_path / "known", writers.yolo) / "data.yaml", "names: [z, y, x]")
    (boxed(tmp_path / "test", writers.yolo, {"a.png": [("cat", 1, 2, 30, 20)]}) / "data.yaml").unlink()
    assert boxes_of(evaluated(tmp_path / "test", imported(tmp_path / "known"))) == {"a.png": [("z", 1, 2, 30, 20)]}


def test_other_masks_mean_what_they_did_in_training(tmp_path, imported, evaluated):
    known = imported(masked(tmp_path / "known", COLOURS.__getitem__), ignore="#0080FF")
    other = evaluated(masked(tmp_path / "other", with_palette), known)
    assert agreement(other, {name: np.array([0, IGNORE, 1])[mask] for name, mask in TRUTHS.items()}) == 1
    with pytest.raises(StokerError, match="does not know the mask values '#"):
        evaluated(masked(tmp_path / "strange", lambda mask: COLOURS[mask] // 2), known)


def test_other_masks_are_read_by_their_names(tmp_path, imported, evaluated):
    write(masked(tmp_path / "known", np.array) / "classes.txt", "background\ndisc\nbar")
    known, without_discs = imported(tmp_path / "known"), imported(tmp_path / "known", ignore="disc")
    rest = {name: np.array([0, IGNORE, 1])[mask] for name, mask in TRUTHS.items()}
    other = masked(tmp_path / "other", np.array([0, 2, 1], np.uint8).__getitem__)
    write(other / "classes.txt", "bg\nbar\ndisc")
    assert (agreement(evaluated(other, known)), agreement(evaluated(other, without_discs), rest)) == (1, 1)
    write(other / "classes.txt", "background\nbar\nring")
    with pytest.raises(StokerError, match="does not know 'ring'"):
        evaluated(other, known)


def test_other_masks_that_have_no_names_can_be_partly_ignored(tmp_path, imported, evaluated):
    write(masked(tmp_path / "known", np.array) / "classes.txt", "background\ndisc\nbar")
    other = masked(tmp_path / "other", np.array([0, 1, 7], np.uint8).__getitem__)
    read = evaluated(other, imported(tmp_path / "known"), ignore=["background", 7])
    assert agreement(read, {name: np.where(mask == 1, 1, IGNORE) for name, mask in TRUTHS.items()}) == 1


def test_each_folder_of_yolo_labels_may_number_the_classes_its_own_way(source, imported):
    for number, (split, names) in enumerate((("train", "cat\ndog"), ("test", "dog\ncat"))):
        write(source / f"{split}/images/{split}.png", photo(number))
        write(source / f"{split}/labels/{split}.txt", f"{number} 0.5 0.5 0.5 0.5")
        write(source / f"{split}/labels/classes.txt", names)
    assert [boxes[0][0] for boxes in boxes_of(imported(source)).values()] == ["cat", "cat"]


def test_overlays_have_the_colours_of_their_legend(tmp_path, imported):
    black = np.zeros((40, 64, 1), np.uint8)
    dataset = imported(masked(tmp_path / "masks", np.array))
    drawn = np.asarray(draw(black, names=dataset.classes, mask=TRUTHS["0"], side=128))
    assert [each["name"] for each in dataset.legend()] == ["1", "2"]
    assert (drawn.shape, drawn[0, 0].tolist()) == ((80, 128, 3), [0, 0, 0])
    assert [drawn[30, 28].argmax(), drawn[30, 96].argmax()] == [
        np.argmax(each) for each in colours(dataset.classes, masks=True)[1:]
    ]
    dataset = imported(boxed(tmp_path / "boxes", writers.voc, {"a.png": [("cat", 8, 4, 30, 20)]}))
    outlined = draw(black, names=dataset.classes, boxes=dataset.split("train").boxes(0), side=128)
    assert outlined.getbbox() == (16, 8, 60, 40)
    assert f"#{bytes(outlined.getpixel((16, 8))).hex()}" == dataset.legend()[0]["colour"]


def test_a_new_version_keeps_its_splits(source, imported):
    first = imported(boxed(source, writers.voc, some_boxes(30)))
    second = imported(boxed(source, writers.voc, some_boxes(60)), previous=first)
    assert splits_of(first).items() < splits_of(second).items()


def test_a_folder_may_be_imported_for_another_task(source, imported):
    for name in ("cats", "dogs"):
        masked(source / name, np.array, "{}_mask.png", "{}.jpg")
    masks = imported(source, imported(source), task="segmentation")
    assert imported(source, masks).classes == ["cats", "dogs"]


def test_copies_stay_in_one_split_and_leaks_are_reported(tmp_path, imported):
    for number in range(12):
        picture = Image.fromarray(photo(number, 8, 5)).resize((128, 80), Image.Resampling.BICUBIC)
        for copy, split in enumerate(("train", "val")):
            for folder in (tmp_path / "drawn", tmp_path / "given" / split):
                write(folder / f"images/{number}-{copy}.jpg", picture.resize((128 - 32 * copy, 80 - 20 * copy)))
                write(folder / f"labels/{number}-{copy}.txt", "0 0.5 0.5 0.2 0.2")
    splits = splits_of(dataset := imported(tmp_path / "drawn", val=0.3, test=0.3))
    assert all(splits[f"{number}-0.jpg"] == splits[f"{number}-1.jpg"] for number in range(12))
    assert len(dataset.near_duplicates) == 12
    assert "Scores will look too good" in said(imported(tmp_path / "given"))
