import json

import pytest
from PIL import Image

from stoker.datasets.families import survey
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.datasets.samples import SPLITS, noted, write
from tests.datasets.test_sheets import delimited

NAMES = ["haze", "river", "road"]
SETS = [[name for at, name in enumerate(NAMES) if number >> at & 1] for number in range(40)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for number in range(len(SETS)):
        Image.new("L", (4, 4), number).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def table(images):
    def save(header, cells):
        rows = [[f"{number}.png", *each] for number, each in enumerate(cells)]
        return write(images / "table.csv", delimited([["file", *header], *rows]))

    return save


def sets_of(dataset):
    names, splits = dataset.target.names, map(dataset.split, SPLITS)
    found = {path: row for split in splits for path, row in zip(split.paths, split.labels, strict=True)}
    return [sorted(name for name, has in zip(names, found[f"{n}.png"], strict=True) if has) for n in range(len(found))]


def marks(yes, no):
    return lambda names: [yes if name in names else no for name in NAMES]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (["label"], lambda names: ["|".join(names)]),
        (["finding"], lambda names: [" | ".join(reversed(names)) or "NaN"]),
        (["label"], lambda names: [";".join(names)]),
        (["label"], lambda names: [", ".join(names)]),
        (["tags"], lambda names: [" ".join(names)]),
        (["label"], lambda names: [json.dumps(names)]),
        (["label"], lambda names: [str(names)]),
        (["label"], lambda names: [str(names).replace(",", "")]),
        (NAMES, marks(1, 0)),
        (NAMES, marks(1.0, -1.0)),
        (NAMES, marks("TRUE", "FALSE")),
        (NAMES, marks("x", "")),
        ([*NAMES, "Remarks"], lambda names: [*marks("1.000e+00", "0.000e+00")(names), "seen"]),
    ],
)
def test_every_form_gives_the_same_labels(table, imported, header, cells):
    dataset = imported(table(header, map(cells, SETS)))
    assert (dataset.target.task, dataset.classes, sets_of(dataset)) == ("multilabel", NAMES, SETS)
    assert noted(dataset, "5 images with no label")
    assert all(min(dataset.target.positives[split]) for split in SPLITS)


def test_a_row_for_each_label(images, imported):
    rows = [[f"{number}.png", name] for number, names in enumerate(SETS) for name in names or [""]]
    path = write(images / "table.csv", delimited([["file", "label"], *rows]))
    assert sets_of(imported(path)) == sets_of(imported(path, task="multilabel")) == SETS


def test_numbers_are_named_by_a_labels_file(table, tmp_path, imported):
    path = table(["label"], ([" ".join(str(NAMES.index(name)) for name in names)] for names in SETS))
    named = write(tmp_path / "names.txt", "\n".join(NAMES).encode())
    assert sets_of(imported(path, labels=str(named), task="multilabel")) == SETS


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["tench, Tinca tinca", "crane", "goldfish, Carassius"], "classification"),
        (["Carcinoma, ductal", "Carcinoma, lobular", "Normal"], "classification"),
        (["red car", "blue car", "red bus", "blue bus", "red van", "blue van"], "classification"),
        (["border collie", "bull", "terrier", "bull terrier"], "classification"),
        (["cat|Katze", "dog|Hund"], "classification"),
        (['["cat"]', '["dog"]'], "classification"),
        (["[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]"], "classification"),
        (["[1, 1, 0]", "[0, 1, 0]", "[0, 0, 1]"], "multilabel"),
        ([f"{n % 5},{n % 9}" for n in range(40)], "regression"),
        (["rust", "scab", "rust scab"], "asks"),
        (["a,b", "a,c", "b,c", "b,d", "c,d"], "asks"),
    ],
)
def test_single_classes_are_not_taken_apart(table, cells, task):
    path = table(["label"], ([cells[number % len(cells)]] for number in range(len(SETS))))
    try:
        assert survey(DataSpec(path=str(path))).task == task
    except StokerError as error:
        assert (task, "task=multilabel" in str(error)) == ("asks", True)


def test_what_does_not_fit_the_task_is_named(table, refusal):
    one_hot = [marks(1, 0)(names) for names in SETS]
    assert "line 2: expected one class, but found none" in refusal(table(NAMES, one_hot), task="classification")
    one_hot[3][1] = 2
    for options in ({}, {"task": "multilabel"}):
        assert "line 5: expected 0 or 1" in refusal(table(NAMES, one_hot), **options)
    assert "nothing to learn" in refusal(table(["label"], [["a|b"]] * 9), task="multilabel")
