import csv
import json

import pytest
from transformers import pipeline

from stoker.runtime.errors import StokerError
from tests.text.desk import LEARNS
from tests.text.tiny import rows, write_table


def test_repeated_and_empty_texts_are_named_in_a_terminal_that_lacks_their_letters(shared_lab):
    table = [*rows(), *[["said twice", "猫"]] * 2, *[["", "猫"]] * 12]
    write_table(shared_lab.work / "odd.csv", table)
    shown = shared_lab.cli("data", "add", "odd.csv", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "The same text: odd.csv:" in shown
    assert "12 texts were skipped in all" in shown
    assert "\n? " in shown


def test_from_a_table_to_answers_and_a_folder(shared_lab, encoder):
    lab = shared_lab
    write_table(lab.work / "topics.csv", rows())
    added = lab.json("data", "add", "topics.csv")
    assert (added["name"], added["input"], added["task"]) == ("topics", "text", "classification")
    assert "150 texts in 3 classes" in lab.cli("data", "show", "topics").stdout
    with pytest.raises(StokerError, match=r"augment\.flip: has no effect, since it is for images"):
        lab.submit(data="topics", model=encoder, augment={"flip": "horizontal"})
    run = lab.ends(lab.submit(data="topics", model=encoder, seed=1, **LEARNS))["id"]

    answers = lab.json("predict", run, "--text", "my old cat", "--text", "=the bus")
    assert [(each["text"], each["label"]) for each in answers] == [("my old cat", "None"), ("=the bus", "007")]
    assert answers[0]["unfamiliar"] is False
    assert "text" in lab.client.evaluate(run)["label_errors"][0]
    write_table(lab.work / "new.csv", [["=the bus"]], ["text"])
    lab.cli("predict", run, "new.csv", "--text", "my old cat", "--output", "answers.csv")
    with (lab.work / "answers.csv").open(newline="") as file:
        written = [(row["path"], row["text"], row["label"]) for row in csv.DictReader(file)]
    assert written == [("", "my old cat", "None"), ("new.csv:2", "'=the bus", "007")]
    with pytest.raises(StokerError, match="takes texts, not images"):
        lab.client.predict(run, next(lab.images("pictures").rglob("*.png")))

    lab.cli("report", run, "--output", "report.html")
    assert "on 150 texts" in (lab.work / "report.html").read_text()
    assert json.loads(lab.cli("export", run, "--output", "taken", "--json").stdout)["file"] == "taken"
    (theirs,) = pipeline("text-classification", lab.work / "taken")("my old cat")
    assert theirs == {"label": "None", "score": pytest.approx(answers[0]["probabilities"]["None"], abs=1e-5)}
    assert "exists" in lab.cli("export", run, "--output", "taken", status=2).stderr
