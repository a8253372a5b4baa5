"""Writes pictures, and the same boxes as each labelling tool exports them."""

import json
import zlib
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from stoker.datasets.names import SPLITS

WIDTH, HEIGHT = 64, 40
NAMES = ["cat", "traffic light", "Ünï"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def photo(seed, width=WIDTH, height=HEIGHT):
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(256, size=(height, width, 3), dtype=np.uint8)


def some_boxes(count=12):
    """For each image's name, its (class, left, top, right, bottom). Every fourth shows no object."""
    rng, boxes = np.random.default_rng(0), {}
    for number in range(count):
        corners = [(*rng.integers(0, 20, 2).tolist(), *rng.integers(22, 41, 2).tolist()) for _ in range(number % 4)]
        boxes[f"shot {number}.png"] = [(NAMES[(number + at) % 3], *each) for at, each in enumerate(corners)]
    return boxes


def write_photos(folder, names):
    for name in names:
        write(folder / name, photo(name))


def stem(name):
    return str(PurePosixPath(name).with_suffix(""))


def coco(folder, boxes, file="annotations/instances.json", size=(WIDTH, HEIGHT)):
    ids = {name: 5 + 7 * place for place, name in enumerate(reversed(NAMES))}
    rows = [(image, box) for image, own in enumerate(boxes.values()) for box in own]
    content = {
        "annotations": [
            {"id": at, "image_id": image, "category_id": ids[name], "bbox": [x0, y0, x1 - x0, y1 - y0], "iscrowd": 0}
            for at, (image, (name, x0, y0, x1, y1)) in enumerate(rows)
        ],
        "images": [{"id": at, "file_name": name, "width": size[0], "height": size[1]} for at, name in enumerate(boxes)],
        "categories": [
            {"id": 0, "name": "things", "supercategory": "none"},
            *({"id": number, "name": name, "supercategory": "things"} for name, number in ids.items()),
        ],
    }
    return write(folder / file, content)


def voc(folder, boxes, size=(WIDTH, HEIGHT)):
    for image, own in boxes.items():
        objects = "".join(
            f"<object><name>{name}</name><difficult>0</difficult><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
            f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
            for name, x0, y0, x1, y1 in own
        )
        sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        text = f"<annotation><filename>{image}</filename>{sides}{objects}</annotation>"
        write(folder / "Annotations" / f"{stem(image)}.xml", text)


def yolo(folder, boxes):
    write(folder / "data.yaml", f"train: images\nnames: {json.dumps(NAMES)}")
    for image, own in boxes.items():
        rows = [
            f"{NAMES.index(name)} {(x0 + x1) / 2 / WIDTH:.6f} {(y0 + y1) / 2 / HEIGHT:.6f} "
            f"{(x1 - x0) / WIDTH:.6f} {(y1 - y0) / HEIGHT:.6f}\n"
            for name, x0, y0, x1, y1 in own
        ]
        write(folder / "labels" / f"{stem(image)}.txt", "".join(rows))


def kitti(folder, boxes):
    for image, own in boxes.items():
        rows = [
            f"{name} 0.00 0 -1.57 {x0} {y0} {x1} {y1} 1.6 1.7 3.6 -0.6 1.7 46.7 -1.59\n" for name, x0, y0, x1, y1 in own
        ]
        write(folder / "labels" / f"{stem(image)}.txt", "".join(rows))


def labelme(folder, boxes):
    for image, own in boxes.items():
        shapes = [
            {"label": name, "points": [[x1, y0], [x0, y1]], "shape_type": "rectangle"} for name, x0, y0, x1, y1 in own
        ]
        content = {"shapes": shapes, "imagePath": f"..\\images\\{image}", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write(folder / "images" / f"{stem(image)}.json", content)


def cvat(folder, boxes):
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    images = "".join(
        f'<image id="{at}" name="{image}" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(f'<box label="{name}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>' for name, x0, y0, x1, y1 in own)
        + "</image>"
        for at, (image, own) in enumerate(boxes.items())
    )
    meta = f"<version>1.1</version><meta><task><labels>{labels}</labels></task></meta>"
    write(
        folder / "annotations.xml", f'<?xml version="1.0" encoding="utf-8"?><annotations>{meta}{images}</annotations>'
    )


def region(**value):
    return {"original_width": WIDTH, "original_height": HEIGHT, "value": value}


def task(image, results):
    return {
        "data": {"image": f"/data/upload/3/0a1b2c3d-{image.replace(' ', '_')}"},
        "annotations": [{"result": results}],
    }


def label_studio(folder, boxes):
    def percent(name, x0, y0, x1, y1):
        x, y, width, height = np.array([x0, y0, x1 - x0, y1 - y0]) * 100 / [WIDTH, HEIGHT, WIDTH, HEIGHT]
        return region(x=x, y=y, width=width, height=height, rotation=0, rectanglelabels=[name])

    write(folder / "project-3.json", [task(image, [percent(*box) for box in own]) for image, own in boxes.items()])


def tensorflow_csv(folder, boxes):
    rows = [f"{image},{WIDTH},{HEIGHT},{','.join(map(str, box))}\n" for image, own in boxes.items() for box in own]
    write(folder / "boxes.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows))


def retinanet_csv(folder, boxes):
    rows = [
        f"images/{image},{','.join(map(str, [*box[1:], box[0]]))}\n"
        for image, own in boxes.items()
        for box in own or [[""] * 5]
    ]
    write(folder / "boxes.csv", "".join(rows))


WRITERS = [coco, voc, yolo, kitti, labelme, cvat, label_studio, tensorflow_csv, retinanet_csv]


def boxed(folder, writer, boxes=None):
    boxes = boxes or some_boxes()
    write_photos(folder / "images", boxes)
    writer(folder, boxes)
    return folder


def each_image(dataset):
    for split in map(dataset.split, SPLITS):
        for index, path in enumerate(split.paths):
            yield path.rpartition("/")[2], split, index


def boxes_of(dataset):
    def own(boxes):
        return [
            (dataset.classes[label], *corners)
            for corners, label, _ in zip(*(each.tolist() for each in boxes), strict=True)
        ]

    return {name: own(split.boxes(index, original=True)) for name, split, index in each_image(dataset)}


def masks_of(dataset):
    return {stem(name): split.mask(index) for name, split, index in each_image(dataset)}


def splits_of(dataset):
    return {name: split.name for name, split, _ in each_image(dataset)}


def said(dataset):
    """All that the import told its user."""
    return json.dumps([dataset.notes, dataset.skipped], ensure_ascii=False)
