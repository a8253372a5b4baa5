"""The files that people bring."""

import csv
import json
import shutil

import pytest

from stoker.datasets.families import survey
from stoker.runtime.errors import StokerError
from stoker.spec.data import DataSpec
from tests.generation.tiny import chat, write_rows

ASKED = chat("Say it\n\nin French", "oui", system=None)
WHOLE = {"val": 0, "test": 0}


@pytest.mark.parametrize(
    ("row", "form", "expected"),
    [
        (ASKED, "chat", ASKED),
        (
            {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}], "system": "S"},
            "chat",
            chat("a", "b", system="S"),
        ),
        ({"instruction": "Say it", "input": "in French", "output": "oui"}, "chat", ASKED),
        ({"Instruction": "a", "input": float("nan"), "Output": {"n": 7}}, "chat", chat("a", '{"n": 7}', system=None)),
        ({"prompt": "a ", "completion": " None"}, "completion", chat("a ", " None", system=None)),
        ({"prompt": ASKED["messages"][:1], "completion": ASKED["messages"][1:]}, "chat", ASKED),
        (chat([{"type": "text", "text": "a"}], "b", "thanks", system=None), "chat", chat("a", "b", system=None)),
        (
            {"messages": [{"role": "assistant", "content": "Hello"}, *ASKED["messages"]]},
            "chat",
            {"messages": [{"role": "assistant", "content": "Hello", "weight": 0}, *ASKED["messages"]]},
        ),
        ({"messages": repr(ASKED["messages"])}, "chat", ASKED),
        ({"text": "a", "id": 1}, "text", {"messages": [{"role": "assistant", "content": "a"}]}),
    ],
)
def test_each_shape_is_recognised(workshop, tmp_path, row, form, expected):
    dataset = workshop.dataset({"path": str(write_rows(tmp_path / "a.jsonl", [row])), **WHOLE})
    assert (dataset.target.task, dataset.form, list(dataset.contents("train"))) == ("generation", form, [expected])


def test_a_json_array_a_table_and_a_folder_of_documents_are_read(workshop, tmp_path):
    (tmp_path / "alpaca.json").write_text(
        json.dumps([{"instruction": "Say it", "input": "in French", "output": "oui"}], indent=2)
    )
    for name, rows in (
        ("chats", [["messages"], [json.dumps(ASKED["messages"])]]),
        ("qa", [["question", "answer"], ["Say it\n\nin French", "oui"]]),
    ):
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    for name, task in (("alpaca.json", {}), ("chats.csv", {}), ("qa.csv", {"task": "generation"})):
        assert list(workshop.dataset({"path": str(tmp_path / name), **WHOLE, **task}).contents("train")) == [ASKED]
    for number in range(30):
        write_rows(tmp_path / "poems" / f"{number}.txt", [f"poem {number}"])
    poems = workshop.dataset({"path": str(tmp_path / "poems"), "task": "generation"})
    assert (poems.form, poems.sizes) == ("text", {"train": 24, "val": 3, "test": 3})


def test_rows_that_cannot_be_learnt_from_are_named(workshop, tmp_path):
    bad = [
        chat("a"),
        chat("a", " "),
        {"messages": [{"role": "narrator", "content": "a"}]},
        {"messages": 3},
        {"text": "a"},
    ]
    dataset = workshop.dataset(write_rows(tmp_path / "a.jsonl", [chat(f"{n}", "b") for n in range(9)] + bad))
    reasons = ["no answer", "is empty", "'narrator'", "not a list", "plain text"]
    assert [each["path"] for each in dataset.skipped] == [f"a.jsonl:{line}" for line in range(10, 15)]
    assert all(reason in each["reason"] for reason, each in zip(reasons, dataset.skipped, strict=True))
    for rows, options, message in (
        ([chat("a")], {}, r"b.jsonl:1 cannot be used"),
        ([ASKED], {"size": 8}, "size: has no effect"),
    ):
        with pytest.raises(StokerError, match=message):
            survey(DataSpec.parse({"path": str(write_rows(tmp_path / "b.jsonl", rows)), **options}))


def prompts(dataset, split):
    return {each["messages"][1]["content"].lower() for each in dataset.contents(split)}


def test_a_prompt_stays_on_one_side_also_when_the_file_grows(workshop, tmp_path):
    rows = [chat(f"{word} {number}", word) for number in range(100) for word in ("sky", "SKY")]
    first = workshop.dataset(write_rows(tmp_path / "a.jsonl", rows))
    assert first.sizes == {"train": 160, "val": 20, "test": 20}
    assert sum(len(prompts(first, split)) for split in first.sizes) == 100
    rows += [chat(f"new {number}", "b") for number in range(100)]
    second = workshop.dataset(write_rows(tmp_path / "a.jsonl", rows), previous=first.folder)
    assert second.sizes == {"train": 240, "val": 30, "test": 30}
    assert all(prompts(first, split) < prompts(second, split) for split in first.sizes)


def test_a_group_stays_on_one_side_and_one_prompt_for_all_can_still_be_split(workshop, tmp_path):
    rows = [chat(f"site{number % 10} {number}", "b") | {"site": number % 10} for number in range(100)]
    dataset = workshop.dataset({"path": str(write_rows(tmp_path / "a.jsonl", rows)), "group": "site"})
    assert [len({each.split()[0] for each in prompts(dataset, split)}) for split in dataset.sizes] == [8, 1, 1]
    poems = workshop.dataset(write_rows(tmp_path / "b.jsonl", [chat("A poem", f"{number}") for number in range(50)]))
    assert poems.sizes == {"train": 40, "val": 5, "test": 5}


def test_given_splits_are_kept_and_a_leak_between_them_is_said(workshop, tmp_path):
    write_rows(tmp_path / "train.jsonl", [chat(f"{number}", "b") for number in range(20)])
    write_rows(tmp_path / "test.jsonl", [chat("3", "b"), chat("new", "b")])
    dataset = workshop.dataset({"path": str(tmp_path), "val": 0})
    assert dataset.sizes == {"train": 20, "val": 0, "test": 2}
    assert dataset.notes == ["1 of the test examples also occurs in train, which flatters the test scores."]
    assert dataset.duplicates == [["train.jsonl:4", "test.jsonl:1"]]


def test_a_column_gives_the_splits_also_in_an_archive(workshop, tmp_path):
    rows = [chat(f"ask {n}", "yes") | {"split": "test" if n < 7 else "train"} for n in range(37)]
    write_rows(tmp_path / "chats/all.jsonl", rows)
    dataset = workshop.dataset(shutil.make_archive(tmp_path / "chats", "zip", tmp_path, "chats"))
    assert dataset.sizes == {"train": 27, "val": 3, "test": 7}
    assert [each["messages"] for each in dataset.contents("test")] == [row["messages"] for row in rows[:7]]


def test_prose_needs_no_task_named(workshop, tmp_path):
    (tmp_path / "notes").mkdir()
    for number in range(20):
        (tmp_path / f"notes/{number}.txt").write_text(f"我的第{number}张卡还没有到请问还要等多久", encoding="utf-8")
    notes = workshop.dataset(tmp_path / "notes")
    assert (notes.form, notes.sizes) == ("text", {"train": 16, "val": 2, "test": 2})


def test_columns_of_any_name_are_learnt_from_and_answered(workshop, base, tmp_path):
    path = write_rows(tmp_path / "words.jsonl", [{"English": "sky", "Colour": "blue"}])
    data = {"path": str(path), "task": "generation", **WHOLE}
    with pytest.raises(StokerError, match="text_column=NAME and the answer's as label_column=NAME"):
        workshop.dataset(data)
    with pytest.raises(StokerError, match="and the prompts' in text_column"):
        workshop.dataset(data | {"label_column": "colour"})
    assert workshop.dataset(data | {"text_column": "english"}).form == "text"
    data |= {"text_column": "english", "label_column": "colour"}
    assert list(workshop.dataset(data).contents("train")) == [chat("sky", "blue", system=None)]
    run = workshop.train(data, model=base(), steps=1).run.id
    (answer,) = workshop.predict(run, files=[write_rows(tmp_path / "new.jsonl", [{"English": "grass"}])])
    assert answer == {"path": "new.jsonl:1", **workshop.predict(run, "grass")[0]}
