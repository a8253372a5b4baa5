"""Masks in every form, and outlines that become masks."""

import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageOps
from pycocotools import mask as coco_masks

from stoker.datasets.dense.boxes import IGNORE
from stoker.runtime.errors import StokerError
from stoker.spec.text import parse_data_options, parse_spec_text
from tests.annotations import writers
from tests.annotations.writers import HEIGHT, WIDTH, boxes_of, masks_of, photo, said, write, write_photos

COLOURS = np.array([(0, 0, 0), (0, 128, 255), (200, 30, 30)], np.uint8)
COLOUR_NAMES = ["#000000", "#0080FF", "#C81E1E"]


def truth(number, zoom=1):
    image = Image.new("L", (WIDTH * zoom, HEIGHT * zoom))
    ImageDraw.Draw(image).ellipse(np.multiply([3 + number, 4, 24 + number, 30], zoom).tolist(), 1)
    ImageDraw.Draw(image).rectangle(np.multiply([38, 5 + number, 58, 22 + number], zoom).tolist(), 2)
    return np.array(image)


TRUTHS = {str(number): truth(number) for number in range(6)}


def with_palette(mask, colours=COLOURS):
    image = Image.fromarray(mask)
    image.putpalette(np.pad(colours, ((0, 256 - len(colours)), (0, 0)), constant_values=9).tobytes())
    return image


def masked(folder, convert, pattern="masks/{}.png", images="images/{}.png"):
    for name, mask in TRUTHS.items():
        write(folder / images.format(name), photo(name))
        write(folder / pattern.format(name), convert(mask))
    return folder


def agreement(dataset, expected=TRUTHS):
    masks = masks_of(dataset)
    assert masks.keys() == expected.keys()
    return min((masks[name] == mask).mean() for name, mask in expected.items())


def own_palette(mask):
    """As a program that saves colours makes one up for each file."""
    order = np.roll([0, 1, 2], mask.sum() + np.flatnonzero(mask)[0])
    return with_palette(order.astype(np.uint8)[mask], COLOURS[order.argsort()])


@pytest.mark.parametrize(
    ("convert", "names"),
    [
        (lambda mask: mask, ["0", "1", "2"]),
        (with_palette, ["0", "1", "2"]),
        (lambda mask: with_palette(mask, photo(np.flatnonzero(mask)[0])[0, :3]), ["0", "1", "2"]),
        (lambda mask: np.array([0, 128, 255], np.uint8)[mask], ["0", "128", "255"]),
        (lambda mask: np.dstack([mask * 7] * 3), ["0", "7", "14"]),
        (lambda mask: mask.astype(np.uint16) * 300, ["0", "300", "600"]),
        (lambda mask: np.array([0, 1001, 2003], np.uint16)[mask], ["0", "1", "2"]),
        (lambda mask: COLOURS[mask], COLOUR_NAMES),
        (own_palette, COLOUR_NAMES),
        (lambda mask: with_palette(mask) if np.flatnonzero(mask)[0] % 2 else COLOURS[mask], COLOUR_NAMES),
        (
            lambda mask: np.dstack([np.where(mask[..., None], COLOURS[mask], 255), 255 * (mask > 0)]).astype("u1"),
            COLOUR_NAMES,
        ),
    ],
)
def test_every_kind_of_mask_gives_the_same_classes(source, imported, convert, names):
    dataset = imported(masked(source, convert))
    assert (dataset.target.task, dataset.classes, agreement(dataset)) == ("segmentation", names, 1)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{}.jpg", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("{}.jpg", "masks/{}.bmp"),
        ("img/{}.jpg", "gt/{}_segmentation.gif"),
        ("train/{}.png", "trainannot/{}.png"),
        ("lung_segmentation/Input/{}.jpg", "lung_segmentation/GroundTruth/{}_L.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.tif"),
        ("case {0}/images/{0}.png", "case {0}/masks/first.png"),
        ("images/{}.png", "masks/{}_lesion.png"),
        ("fotos/{}.png", "labels/mask_{}.png"),
    ],
)
def test_masks_are_found_where_people_put_them(source, imported, images, masks):
    assert agreement(dataset := imported(masked(source, with_palette, masks, images))) == 1
    assert not dataset.skipped


def test_masks_in_a_folder_of_any_name_need_only_the_task(source, imported):
    assert agreement(imported(masked(source, with_palette, "b/{}.png", "a/{}.png"), task="segmentation")) == 1


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([0, 255, 255], ["0", "255"]),
        ([0, 128, 255], ["0", "128", "255"]),
        ([(0, 0, 0), (0, 0, 255), (255, 0, 0)], None),
    ],
)
@pytest.mark.parametrize("damage", ["jpeg", "jpeg, then png", "smooth"])
def test_false_values_are_removed(source, imported, levels, names, damage):
    shades, expected = np.array(levels, np.uint8), {}
    for name in TRUTHS:
        write(source / f"images/{name}.png", photo(name, 2 * WIDTH, 2 * HEIGHT))
        expected[name] = truth(int(name), 8)[2::4, 2::4].clip(max=len(names or levels) - 1)
        if damage == "smooth":
            large = Image.fromarray(shades[truth(int(name), 8)])
            write(source / f"masks/{name}.png", large.resize((2 * WIDTH, 2 * HEIGHT), Image.Resampling.BICUBIC))
        elif (file := write(source / f"masks/{name}.jpg", shades[expected[name]])) and damage != "jpeg":
            write(file.with_suffix(".png"), Image.open(file))
            file.unlink()
    dataset = imported(source)
    assert dataset.classes == (names or ["#000000", "#0000FF", "#FF0000"])
    assert agreement(dataset, expected) > 0.99
    assert "false values" in said(dataset)
    # An edge from 0 to 255 has no rim of 128.
    assert len(dataset.classes) == 2 or not any((mask[:, 70:] == 1).any() for mask in masks_of(dataset).values())


@pytest.mark.parametrize("zoom", [1, 2])
def test_masks_with_noise_in_every_pixel(source, imported, zoom):
    noise = photo(0)[::zoom, ::zoom, 0].repeat(zoom, 0).repeat(zoom, 1) % 8
    dataset = imported(masked(source, lambda mask: np.where(mask, 255 - noise, noise)))
    assert (dataset.classes, agreement(dataset, {name: mask > 0 for name, mask in TRUTHS.items()})) == (["0", "255"], 1)


@pytest.mark.parametrize(("step", "suffix", "classes"), [(1, "png", 6), (50, "png", 6), (255, "jpg", 1)])
def test_thin_classes_are_not_taken_for_noise(source, imported, step, suffix, classes):
    expected = {name: np.zeros((HEIGHT, WIDTH), np.uint8) for name in TRUTHS}
    for name, mask in expected.items():
        mask[range(5, 35), range(9, 39)] = mask[3, 4:60] = 1 + int(name) % min(classes, 5)
        write(source / f"{name}.png", photo(name))
        write(source / f"{name}_mask.{suffix}", mask * np.uint8(step))
    assert agreement(imported(source), expected) == 1


def test_255_is_ignored_among_indices_unless_the_user_says(source, imported, refusal):
    def bordered(mask):
        return np.pad(mask[2:], ((2, 0), (0, 0)), constant_values=IGNORE)

    dataset = imported(masked(source, lambda mask: with_palette(bordered(mask))))
    assert (dataset.classes, agreement(dataset, {name: bordered(mask) for name, mask in TRUTHS.items()})) == (
        ["0", "1", "2"],
        1,
    )
    assert imported(source, ignore="none").classes == ["0", "1", "2", "255"]
    assert imported(source, ignore=0).classes == ["1", "2"]
    assert "the masks have no '7'" in refusal(source, ignore=7)
    assert "need two classes" in refusal(source, ignore=[0, 1])


def test_the_notes_say_how_to_ignore_a_little_black_and_grey(source, imported):
    def marked(mask):
        pixels = np.array([(60, 16, 152), *COLOURS[1:]], np.uint8)[mask]
        pixels[-4:, :4], pixels[-4:, -4:] = 0, 155
        return pixels

    (setting,) = re.findall(r"set (ignore=\S+)\.", said(imported(masked(source, marked))))
    assert imported(source, **parse_data_options([setting])).classes == ["#0080FF", "#3C1098", "#C81E1E"]


@pytest.mark.parametrize("value", ["#9B9B9B", "[#9B9B9B]", "\n    - #9B9B9B"])
def test_a_colour_in_a_spec_is_not_lost_as_a_comment(value):
    with pytest.raises(StokerError, match="takes #9B9B9B for a comment"):
        parse_spec_text(f"data:\n  ignore: {value}\n".encode(), "spec.yaml")


def test_files_that_name_one_value_differently_are_refused(source, imported, refusal):
    write(masked(source / "train", np.array) / "classes.txt", "background\ndisc\nbar")
    write(masked(source / "test", np.array) / "classes.txt", "background\nbar\ndisc")
    assert "give the masks' values different names" in refusal(source)
    assert imported(source, labels=str(source / "train/classes.txt")).classes == ["background", "disc", "bar"]


def test_a_colour_can_be_ignored(source, imported):
    dataset = imported(masked(source, lambda mask: COLOURS[mask]), ignore=["#c81e1e"])
    assert agreement(dataset, {name: np.where(mask == 2, IGNORE, mask) for name, mask in TRUTHS.items()}) == 1


@pytest.mark.parametrize(
    ("file", "content", "convert"),
    [
        ("classes.txt", "background\ndisc\nbar\n", np.array),
        ("classes.txt", "disc\nbar\n", np.array),
        ("labels.txt", "background\ndisc\nbar\n", lambda mask: mask * 100),
        ("_classes.csv", "Pixel Value, Class\n0, background\n2, bar\n1, disc\n", np.array),
        ("id2label.json", {"0": "background", "1": "disc", "2": "bar"}, np.array),
        ("class_dict.csv", "name,r,g,b\nbackground,0,0,0\ndisc,0,128,255\nbar,200,30,30\n", COLOURS.__getitem__),
        ("labelmap.txt", "# label:color_rgb\nbackground:0,0,0::\nbar:200,30,30::\ndisc:0,128,255::\n", with_palette),
        ("colormap.txt", "#000000 background\n#0080ff disc\n#C81E1E bar\n", COLOURS.__getitem__),
        ("label_colors.txt", "0 0 0\tbackground\n0 128 255 disc\n200 30 30 bar\n", COLOURS.__getitem__),
        (
            "meta.json",
            {
                "classes": [
                    {"title": name, "color": colour}
                    for name, colour in zip(["background", "disc", "bar"], COLOUR_NAMES, strict=True)
                ]
            },
            COLOURS.__getitem__,
        ),
    ],
)
def test_a_file_names_the_classes(source, imported, file, content, convert):
    write(masked(source, convert) / file, content)
    assert ((dataset := imported(source)).classes, agreement(dataset)) == (["background", "disc", "bar"], 1)


def test_a_file_with_other_colours_than_the_masks_is_not_trusted(source, imported):
    write(masked(source, COLOURS.__getitem__) / "classes.json", {"disc": "#50E3C2", "bar": "#F5A623"})
    assert (dataset := imported(source)).classes == COLOUR_NAMES
    assert "classes.json has no name for '#0080FF', '#C81E1E'" in said(dataset)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int64])
def test_numbered_cells_are_one_class(source, imported, kind):
    expected = {}
    for number in range(4):
        cells = np.arange(1, 161).reshape(10, 16).repeat(4, 0).repeat(4, 1)
        expected[str(number)] = (cells := np.where(cells <= 9 + 20 * number, cells, 0)) > 0
        write(source / f"images/{number}.png", photo(number))
        tifffile.imwrite(write(source / f"masks/{number}.tif", ""), cells.astype(kind))
    assert ((dataset := imported(source)).classes, agreement(dataset, expected)) == (["background", "object"], 1)


@pytest.mark.parametrize("pattern", ["masks/CLASS/{}.png", "images/{}_CLASS_mask.png"])
def test_masks_for_each_class(source, imported, pattern):
    masked(source, lambda mask: mask == 1, pattern.replace("CLASS", "disc"))
    masked(source, lambda mask: mask == 2, pattern.replace("CLASS", "tile"))
    assert ((dataset := imported(source)).classes, agreement(dataset)) == (["background", "disc", "tile"], 1)


def test_masks_of_classes_are_preferred_to_those_beside_them(source, imported):
    masked(source, lambda mask: mask * 50, "SegmentationObject/{}.png")
    dataset = imported(masked(source, with_palette, "SegmentationClass/{}.png"))
    assert (dataset.classes, dataset.skipped) == (["0", "1", "2"], [])
    assert "SegmentationObject" in said(dataset)


def test_masks_that_do_not_fit_are_named(source, imported):
    masked(source, np.array)
    write_photos(source / "images", ["half.png", "square.png", "alone.png", "torn.png"])
    write(source / "masks/half.png", truth(0)[::2, ::2])
    write(source / "masks/square.png", truth(0)[:, :HEIGHT])
    write(source / "masks/ghost.png", truth(0))
    write(source / "masks/torn.png", "not a picture")
    dataset = imported(source)
    assert agreement(dataset, TRUTHS | {"half": truth(0)[::2, ::2].repeat(2, 0).repeat(2, 1)}) == 1
    assert [each["path"] for each in dataset.oddities] == ["images/half.png"]
    assert {each["path"]: each["reason"][:38] for each in dataset.skipped} == {
        "images/alone.png": "has no mask",
        "images/square.png": "is 64 x 40, but its mask masks/square.",
        "images/torn.png": "its mask is unreadable: not an image i",
        "masks/ghost.png": "is a mask with no image",
    }


@pytest.mark.parametrize("mask_is", ["stored", "upright", "tagged"])
def test_masks_turn_with_their_photos(source, imported, mask_is):
    expected = {}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(photo(orientation)).save(write(source / f"images/{orientation}.jpg", ""), exif=exif)
        Image.fromarray(truth(1)).save(file := write(source / f"masks/{orientation}.png", ""), exif=exif)
        expected[str(orientation)] = np.array(ImageOps.exif_transpose(Image.open(file)))
        if mask_is != "tagged":
            write(file, truth(1) if mask_is == "stored" else expected[str(orientation)])
    assert agreement(imported(source), expected) == 1


POLYGON = [[5.2, 3.1], [40.7, 8.4], [22.3, 15.5], [55.1, 36.2], [8.6, 30.9]]


def coco_with(source, outlines):
    file = (
        writers.boxed(source, writers.coco, {name: [("cat", 5, 3, 55, 36)] for name in outlines})
        / "annotations/instances.json"
    )
    content = json.loads(file.read_text()) | {"categories": [{"id": 19, "name": "cat"}]}
    for annotation, outline in zip(content["annotations"], outlines.values(), strict=True):
        annotation["segmentation"] = outline
    write(file, content)
    return source


def test_coco_outlines_are_those_of_pycocotools(source, imported):
    speckled = photo(0)[..., 0] > 100
    speckled[:, :7] = False
    packed = coco_masks.encode(np.asfortranarray(speckled.astype(np.uint8)))
    listed = {"size": [HEIGHT, WIDTH], "counts": [333, 50, 7, 300, 1870]}
    outlines = {"packed.png": packed | {"counts": packed["counts"].decode()}, "listed.png": listed}
    dataset = imported(coco_with(source, outlines | {"polygon.png": [np.ravel(POLYGON).tolist()]}))
    masks = masks_of(dataset)
    assert (dataset.classes, "data.task=detection" in said(dataset)) == (["background", "cat"], True)
    assert np.array_equal(masks["packed"], speckled)
    assert np.array_equal(masks["listed"], coco_masks.decode(coco_masks.frPyObjects(listed, HEIGHT, WIDTH)))
    theirs = coco_masks.decode(coco_masks.frPyObjects([np.ravel(POLYGON).tolist()], HEIGHT, WIDTH))[..., 0]
    assert (masks["polygon"] != theirs).sum() < 0.02 * theirs.sum()
    assert boxes_of(imported(source, task="detection"))["polygon.png"] == [("cat", 5, 3, 55, 36)]


def test_boxes_stay_boxes_though_coco_outlines_them(source, imported):
    assert imported(coco_with(source, {"a.png": [[5, 3, 55, 3, 55, 36, 5, 36]]})).target.task == "detection"


def test_every_format_gives_the_same_polygon(tmp_path, imported):
    shares = np.divide(POLYGON, [WIDTH, HEIGHT])
    points = ";".join(f"{x},{y}" for x, y in POLYGON)
    files = {
        "a.txt": f"0 {' '.join(map(str, shares.ravel()))}",
        "a.json": {"shapes": [{"label": "0", "points": POLYGON, "shape_type": "polygon"}]},
        "cvat.xml": f'<annotations><image name="a.png"><polygon label="0" points="{points}"/></image></annotations>',
        "studio.json": [writers.task("a.png", [writers.region(points=(100 * shares).tolist(), polygonlabels=["0"])])],
    }
    expected = masks_of(imported(coco_with(tmp_path / "coco", {"a.png": [np.ravel(POLYGON).tolist()]})))
    for name, content in files.items():
        write_photos(write(tmp_path / f"with {name}" / name, content).parent, ["a.png"])
        assert agreement(imported(tmp_path / f"with {name}"), expected) == 1, name


def test_later_shapes_cover_earlier_ones(source, imported):
    shapes = [
        {"label": "disc", "points": [[20, 20], [30, 20]], "shape_type": "circle"},
        {"label": "_background_", "points": [[18, 18], [22, 18], [22, 22], [18, 22]], "shape_type": "polygon"},
        {"label": "__ignore__", "points": [[64, 40], [28, 0]], "shape_type": "rectangle"},
        {"label": "tip", "points": [[3, 3]], "shape_type": "point"},
    ]
    write_photos(write(source / "a.json", {"shapes": shapes}).parent, ["a.png"])
    dataset = imported(source)
    assert dataset.classes == ["background", "disc"]
    assert masks_of(dataset)["a"][20, 8:30].tolist() == [0] * 2 + [1] * 8 + [0] * 4 + [1] * 6 + [IGNORE] * 2
    assert "a point, a line or the like" in said(dataset)


def test_the_run_lengths_of_cvat_and_label_studio(tmp_path, imported):
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    expected[5, 11:13] = expected[6, 10] = 1
    mask = '<mask label="cat" rle="1, 3, 2" left="10" top="5" width="3" height="2"/>'
    write(tmp_path / "cvat/a.xml", f'<annotations><image name="a.png">{mask}</image></annotations>')
    lengths = [5 * WIDTH + 11, 2, WIDTH - 3, 1, 34 * WIDTH - 11]
    runs = "".join(f"111{4 * length - 1:016b}{255 * (place % 2):08b}" for place, length in enumerate(lengths))
    bits = f"{4 * WIDTH * HEIGHT:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}{runs}"
    rle = np.packbits(list(map(int, bits))).tolist()
    write(tmp_path / "studio/all.json", [writers.task("a.png", [writers.region(rle=rle, brushlabels=["cat"])])])
    for folder in (tmp_path / "cvat", tmp_path / "studio"):
        write_photos(folder, ["a.png"])
        assert agreement(imported(folder), {"a": expected}) == 1
        assert boxes_of(imported(folder, task="detection")) == {"a.png": [("cat", 10, 5, 13, 7)]}
