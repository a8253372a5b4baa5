import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from stoker.datasets import families
from stoker.datasets.text import extra
from stoker.runtime.errors import StokerError
from stoker.runtime.folds import Fold, fold_id
from stoker.spec.data import DataSpec
from tests.text.tiny import TOPICS, rows, write_table

ROWS = list(rows(60))


def contents(dataset):
    return {
        split: sorted(
            (*texts, label) for texts, label in zip(dataset.contents(split), dataset.labels(split), strict=True)
        )
        for split in dataset.sizes
    }


def everything(dataset):
    return sorted(row for each in contents(dataset).values() for row in each)


def is_text(path):
    return families.family_for(DataSpec.parse(str(path))).Dataset.input == "text"


def write_as(path, table):
    if path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        for row in [("text", "label"), *table]:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(list(zip(*table, strict=True)), ["text", "label"]), path)
    else:
        write_table(path, table)
    return path


@pytest.mark.parametrize("suffix", [".tsv", ".jsonl", ".xlsx", ".parquet"])
def test_every_format_in_any_order_gives_the_same_splits(desk, tmp_path, suffix):
    table = [*ROWS, ('two\nlines, and a "quote"', "None")]
    expected = desk.dataset(write_table(tmp_path / "a.csv", table))
    dataset = desk.dataset(write_as(tmp_path / f"b{suffix}", table[::-1]))
    assert sorted(dataset.classes) == sorted(TOPICS)
    assert everything(dataset) == sorted(table)
    assert contents(dataset) == contents(expected)


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_folders_of_files(desk, tmp_path, tmp_path_factory, packing):
    for number, (text, label) in enumerate(ROWS):
        file = tmp_path / ("test" if number < 9 else "train") / label.replace("/", "") / f"{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    (tmp_path / "README.txt").write_text("About these.")
    (tmp_path / "train/007/empty.txt").write_text(" \n")
    (tmp_path / "train/007/binary.txt").write_bytes(b"a\0\0\1\2\0b\0\0")
    write_table(tmp_path / "train/unsup/1.txt", ROWS)
    archive = tmp_path_factory.mktemp("packed") / "texts"
    dataset = desk.dataset(
        shutil.make_archive(archive, packing, tmp_path.parent, tmp_path.name) if packing else tmp_path
    )
    assert everything(dataset) == sorted((text, label.replace("/", "")) for text, label in ROWS)
    assert dataset.sizes["test"] == 9 and dataset.columns == []
    assert [each["path"] for each in dataset.skipped] == ["train/007/binary.txt", "train/007/empty.txt"]


@pytest.mark.parametrize(
    ("header", "cells", "columns"),
    [
        (("Body", "Intent"), "TL", ["Body"]),
        (("tweet_id", "was gesagt wurde", "thema"), "NTL", ["was gesagt wurde"]),
        (("", "subject", "text", "sentiment"), "NSTL", ["text"]),
        (("idx", "sentence1", "sentence2", "label"), "NTSL", ["sentence1", "sentence2"]),
        (("id", "qid1", "qid2", "question1", "question2", "is_duplicate"), "NNNTSL", ["question1", "question2"]),
        ((), "LT", ["2"]),
        (("ticket", "Customer says", "dept"), "NTL", ["Customer says"]),
        (("ref", "text", "queue"), "CTL", ["text"]),
        (("text", "channel", "intent_id"), "TWL", ["text"]),
    ],
)
def test_columns_are_recognised(desk, tmp_path, header, cells, columns):
    table = [
        [
            {"T": text, "L": label, "N": number, "S": ROWS[-number][0], "C": f"T-{7 * number}", "W": "web"}[cell]
            for cell in cells
        ]
        for number, (text, label) in enumerate(ROWS)
    ]
    dataset = desk.dataset(write_table(tmp_path / "table.tsv", table, header))
    assert dataset.columns == columns
    assert sorted((row[0], row[-1]) for row in everything(dataset)) == sorted(ROWS)
    assert sorted(dataset.classes) == sorted(TOPICS)


def test_unclear_columns_are_asked_for(desk, tmp_path):
    table = [(text, ROWS[-number][0], label) for number, (text, label) in enumerate(ROWS)]
    path = str(write_table(tmp_path / "table.csv", table, ("claim", "evidence", "label")))
    with pytest.raises(StokerError, match=r"'claim', 'evidence', 'label'.*text_column=NAME"):
        desk.dataset(path)
    with pytest.raises(StokerError, match=r"no column 'clam'.*Did you mean 'claim'"):
        desk.dataset({"path": path, "text_column": "clam"})
    with pytest.raises(StokerError, match=r"no labels.*task=generation"):
        desk.dataset(write_table(tmp_path / "faq.csv", [row[:2] for row in table], ("question", "reply")))
    assert desk.dataset({"path": path, "text_column": "[evidence,claim]"}).columns == ["evidence", "claim"]


@pytest.mark.parametrize(
    ("task", "label"),
    [("multilabel", lambda n: ["a", "b", "c"][n % 2 : 1 + n % 3]), ("regression", lambda n: n / 7)],
)
def test_the_task_is_recognised(desk, tmp_path, task, label):
    table = [(text, label(number)) for number, (text, _) in enumerate(ROWS)]
    dataset = desk.dataset(write_table(tmp_path / "table.jsonl", table))
    assert dataset.target.task == task
    assert "image" not in json.dumps([dataset.notes, dataset.target.blocks(dataset.counts)])
    if task == "multilabel":
        shown = dataset.examples("train", label="b")["texts"]
        assert len(shown) == sum("b" in each for each in dataset.labels("train")) > 0


def test_repeated_texts_stay_on_one_side(desk, tmp_path):
    table = [(f" {text.upper()}" if copy else text, label) for copy in range(3) for text, label in ROWS]
    dataset = desk.dataset(write_table(tmp_path / "table.csv", table))
    train, val, test = ({text.lower() for text, _ in each} for each in contents(dataset).values())
    assert val and test and len(train | val | test) == len(train) + len(val) + len(test)
    assert dataset.duplicates[0] == ["table.csv:2", "table.csv:62", "table.csv:122"]
    folds = [families.open_dataset(Path(fold_id(str(dataset.folder), Fold(number, 3)))) for number in (1, 2, 3)]
    held_out = [{text.lower() for text, _ in contents(fold)["test"]} for fold in folds]
    assert sorted(text for each in held_out for text in each) == sorted({text for text, _ in ROWS})


def test_given_splits_are_kept_and_their_leaks_are_said(desk, tmp_path):
    write_table(tmp_path / "train.csv", ROWS[:50])
    write_table(tmp_path / "test.csv", [(label, text) for text, label in ROWS[48:]], ("label", "text"))
    dataset = desk.dataset(tmp_path)
    assert contents(dataset)["test"] == sorted(ROWS[48:])
    assert any("2 texts in more than one split" in note for note in dataset.notes)

    write_table(tmp_path / "test.csv", [(text,) for text, _ in ROWS[48:]], ("text",))
    dataset = desk.dataset(tmp_path)
    assert everything(dataset) == sorted(ROWS[:50]) and dataset.sizes["test"]
    assert any("test.csv, which has no labels" in note for note in dataset.notes)


def test_an_archive_of_tables_is_read_as_their_folder_is(desk, tmp_path):
    write_table(tmp_path / "topics/train.csv", ROWS[:50])
    write_table(tmp_path / "topics/test.csv", ROWS[50:])
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "topics")
    assert contents(desk.dataset(packed)) == contents(desk.dataset(tmp_path / "topics"))


def test_a_text_keeps_its_split_as_the_table_grows(desk, tmp_path):
    before = desk.dataset(write_table(tmp_path / "table.csv", ROWS))
    after = desk.dataset(write_table(tmp_path / "table.csv", [*rows(90, seed=1), *ROWS]), previous=before.folder)
    assert all(set(kept) <= set(contents(after)[split]) for split, kept in contents(before).items())


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("a,b,c\n", "line 62: found 3 cells"),
        ("no label,\n", "line 62: this text has no class"),
        ('"open,a\n', "line 62"),
    ],
)
def test_a_bad_line_is_named(desk, tmp_path, last, message):
    with write_table(tmp_path / "table.csv", ROWS).open("a") as file:
        file.write(last)
    with pytest.raises(StokerError, match=message):
        desk.dataset(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("header", "name"),
    [
        (("text", "label", "file"), "my photos/{}.png"),
        (("description", "label", "image_id"), "gone{}"),
        (("notes", "label", "id"), "{}"),
        (("text", "label", "scan"), "s{}"),
    ],
)
def test_a_table_of_images_is_never_taken_for_texts(tmp_path, header, name):
    Image.new("L", (4, 4)).save(picture := io.BytesIO(), "PNG")
    (tmp_path / "my photos").mkdir()
    for number in range(6):
        for stem in (number, f"s{number}"):
            (tmp_path / f"my photos/{stem}.png").write_bytes(picture.getvalue())
    table = write_table(tmp_path / "table.csv", [(*row, name.format(n)) for n, row in enumerate(ROWS[:6])], header)
    assert not is_text(table) and not is_text(tmp_path)
    links = [
        (f"{text} cat.jpg" if n == 0 else text, label, f"https://a/{n}.png") for n, (text, label) in enumerate(ROWS)
    ]
    assert is_text(write_table(tmp_path / "posts.csv", links, ("text", "label", "avatar")))


def test_keys_for_images_are_refused_and_the_extra_is_named(desk, topics, monkeypatch):
    with pytest.raises(StokerError, match=r"data.size: has no effect, since it is for images"):
        desk.dataset({"path": str(topics), "size": 32})
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    with pytest.raises(StokerError, match=r"pip install 'stoker\[text\]'"):
        desk.dataset(topics)


def test_a_large_table_is_known_again_until_it_changes(tmp_path):
    lines = "".join(f"the words of text number {number:060},{'ab'[number % 2]}\n" for number in range(4000))
    (table := tmp_path / "large.csv").write_text(f"text,label\n{lines}")
    spec = DataSpec.parse(str(table))
    first = families.survey(spec)
    assert families.survey(spec) == first != families.survey(spec.model_copy(update={"seed": 1}))
    table.write_text(f"text,label\n{lines.replace('words', 'works', 1)}")
    assert families.survey(spec).id != first.id
    table.write_text(f"text,label\n{lines}")
    assert families.survey(spec) == first
