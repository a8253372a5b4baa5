import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from tokenizers import Tokenizer
from transformers import pipeline

from stoker.models.text import family, recipes
from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.training.devices import CPU
from tests.parallel import crew
from tests.text.desk import LEARNS
from tests.text.tiny import POSITIONS, rows, write_table
from tests.training.helpers import curves
from tests.training.taped import use_tapes
from tests.vision.test_classifier import same

TEXTS = ["the old cat is here", "my bus", "so very " * POSITIONS + "snow"]


def test_it_learns_and_shows_its_mistakes_as_texts(desk, knows_topics, topics, tmp_path):
    assert (evaluation := desk.evaluate(knows_topics))["accuracy"] > 0.9
    kept = json.loads(desk.home.run(knows_topics).final_evaluation.read_text())["evaluation"]
    assert kept.keys() == {*evaluation, "label_errors"} and kept["verdict"] == evaluation["verdict"]
    assert [each["label"] for each in desk.predict(knows_topics, *TEXTS[:2])] == ["None", "007"]

    table = [("None", TEXTS[0]), ("N/A", TEXTS[1]), ("007", ""), ("007", "bus " * POSITIONS)]
    learnt = desk.dataset(topics)
    table.append((learnt.labels("train")[0], next(learnt.contents("train"))[0].upper()))
    data = {"path": str(write_table(tmp_path / "new.csv", table, ("label", "text")))}
    evaluation = desk.evaluate(knows_topics, dataset=None, data=data)
    (gallery,) = (block for block in evaluation["blocks"] if block["kind"] == "gallery")
    assert ("my bus", "new.csv:3") in [(each["text"], each["path"]) for each in gallery["items"]]
    assert evaluation["leaked"] == 1
    assert evaluation["skipped"] == [{"path": "new.csv:4", "reason": "the text is empty"}]
    assert f"Truncated 1 of 4 texts to the first {POSITIONS} tokens." in evaluation["warnings"]
    assert "image" not in json.dumps([evaluation[key] for key in ("blocks", "warnings", "verdict")])


@pytest.mark.parametrize(("task", "score"), [("multilabel", "micro_f1"), ("regression", "r2")])
def test_other_tasks_learn_and_a_pipeline_gives_their_answers(desk, encoder, tmp_path, task, score):
    data = write_table(tmp_path / "table.csv", rows(300, task), ("text", "tags" if task == "multilabel" else "price"))
    loop = desk.train(data, model=encoder, **LEARNS)
    evaluation = desk.evaluate(loop.run.id)
    assert evaluation["task"] == task and evaluation[score] > 0.85 and f"val/{score}" in loop.scores
    assert "image" not in json.dumps([evaluation[key] for key in ("blocks", "warnings", "verdict")])
    plain = pipeline("text-classification", desk.export(loop.run.id, "folder"), top_k=None, truncation=True)
    for theirs, ours in zip(plain(TEXTS), desk.predict(loop.run.id, *TEXTS), strict=True):
        expected = ours["values" if task == "regression" else "probabilities"]
        assert {each["label"]: each["score"] for each in theirs} == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{}, {"freeze": True}, {"weights": "none", "max_length": 8}],
    ids=["tuned", "frozen", "from random"],
)
def test_a_resume_is_exact_and_needs_no_base(desk, topics, encoder, tmp_path, settings):
    base = str(shutil.copytree(encoder, tmp_path / "base"))
    spec = {"model": {"name": base, **settings}, "steps": 12, "batch_size": 16, "ema": 0.5, "precision": "bfloat16"}
    whole = desk.train(topics, **spec)
    desk.attempt(run := desk.submit(topics, **spec), pause_at=5)
    shutil.rmtree(base)
    assert desk.attempt(run).scores == whole.scores
    assert same(desk.weights(run), desk.weights(whole.run.id))
    assert ("Truncated" in desk.notices(run)) == ("max_length" in settings)


def test_two_ranks_score_as_one_process_does(desk, topics, encoder):
    settings = {"model": encoder, "steps": 3, "precision": "float32"}
    one, two = (
        curves(crew.attempt(desk.submit(topics, **settings, **more))) for more in ({}, {"parallel": {"workers": 2}})
    )
    # Each rank draws its own dropout.
    assert two["val/loss"] == pytest.approx(one["val/loss"], rel=0.02)


def test_only_what_is_not_frozen_changes(desk, topics, encoder, monkeypatch):
    monkeypatch.setattr(recipes, "_FEW_WORDS", 0)

    def changed(**model):
        first = desk.prepare(topics, model=encoder).network.state_dict()
        last = desk.weights(desk.train(topics, model={"name": encoder, **model}, steps=2).run.id)
        return " ".join(name for name in first if not torch.equal(first[name], last[name]))

    assert "word_embeddings" in changed(freeze=False)
    assert "word_embeddings" not in (usual := changed()) and "layer.0" in usual
    assert "layer.0" not in (named := changed(freeze=["encoder.layer.0"])) and "layer.1" in named
    assert "transformer" not in changed(freeze=True)


def test_a_replayed_step_ends_on_the_same_bits(desk, topics, encoder, monkeypatch):
    monkeypatch.setattr(recipes.Workload, "waits_for_launches", lambda *_: True)
    plain = desk.train(topics, model=encoder, steps=6, batch_size=16)
    tapes = use_tapes(monkeypatch)
    replayed = desk.train(topics, model=encoder, steps=6, batch_size=16)
    assert [tape.replays for tape in tapes] == [4]
    assert same(desk.weights(replayed.run.id), desk.weights(plain.run.id))


def test_a_bundle_predicts_and_trains_on(desk, knows_topics, topics, tmp_path):
    bundle = desk.export_file(knows_topics, "safetensors")
    asked = [[text] for text in TEXTS]
    assert family.open_model(bundle, "best", CPU).answers(asked) == desk.trained(knows_topics).answers(asked)
    kept = desk.train(topics, model=str(bundle), steps=1, optimizer={"lr": 0})
    assert same(desk.weights(kept.run.id), desk.weights(knows_topics, "best"))
    fewer = write_table(tmp_path / "fewer.csv", [row for row in rows() if row[1] != "007"])
    loop = desk.train(fewer, model=f"run:{knows_topics}", steps=1, optimizer={"lr": 0})
    assert loop.scores["test/accuracy"] > 0.9 and "with a new last layer" in desk.notices(loop.run.id)


def test_onnx_and_its_tokenizer_give_the_same_answers(desk, knows_topics, monkeypatch):
    monkeypatch.delattr("stoker.models.onnx_files._capture")
    file = desk.export_file(knows_topics, "onnx")
    session = onnxruntime.InferenceSession(file)
    entries = session.get_modelmeta().custom_metadata_map
    assert entries["tokenizer"] == file.with_name("tokenizer.json").read_text()
    encoded = Tokenizer.from_str(entries["tokenizer"]).encode_batch(TEXTS)
    keys = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    (chances,) = session.run(
        None, {name: np.array([getattr(each, key) for each in encoded]) for name, key in keys.items()}
    )
    for row, answer in zip(chances, desk.predict(knows_topics, *TEXTS), strict=True):
        assert dict(zip(json.loads(entries["classes"]), row, strict=True)) == pytest.approx(
            answer["probabilities"], abs=1e-4
        )


def test_files_are_answered_row_by_row(desk, knows_topics, tmp_path):
    table = write_table(tmp_path / "a.jsonl", enumerate(TEXTS[:2]), ("id", "Text"))
    (lines := tmp_path / "b.txt").write_text("my bus\n\nthe old cat is here\n")
    answers = desk.predict(knows_topics, files=[table, lines])
    assert [(each["path"], each["label"]) for each in answers] == [
        *(("a.jsonl:1", "None"), ("a.jsonl:2", "007"), ("b.txt:1", "007"), ("b.txt:3", "None"))
    ]
    with pytest.raises(StokerError, match="Put the heading 'text'"):
        desk.predict(knows_topics, files=[write_table(tmp_path / "c.csv", [[text] for text in TEXTS], ())])
    with pytest.raises(StokerError, match="single texts, not pairs"):
        desk.predict(knows_topics, TEXTS[:2])


@pytest.mark.parametrize(
    ("model", "message"),
    [({"max_length": 99}, f"reads at most {POSITIONS} tokens"), ({"freeze": ["encodr"]}, "Did you mean 'encoder'")],
)
def test_what_the_model_cannot_do_is_refused(desk, topics, encoder, model, message):
    with pytest.raises(StokerError, match=message):
        desk.prepare(topics, model={"name": encoder, **model})


def test_auto_goes_by_language_device_and_size(desk, topics, tmp_path):
    english = desk.dataset(topics)
    german = desk.dataset(
        write_table(tmp_path / "de.csv", [(f"Das ist nicht Nummer {n}", "ab"[n % 2]) for n in range(30)])
    )
    assert recipes.default_model(english, CPU) == recipes.SMALL
    assert recipes.default_model(english, torch.device("cuda")) == recipes.LARGE
    assert recipes.default_model(german, CPU) == recipes.MULTILINGUAL

    def is_frozen(texts, *, are_pairs=False, on_gpu=False):
        work = recipes.Workload(
            texts, 200 * texts, are_pairs, 384, 50, 10**7, 30_000, torch.device("cuda" if on_gpu else "cpu"), "float32"
        )
        return recipes.default_freeze(Spec.parse({"data": "any"}), work) is True

    assert is_frozen(25_000) and not any(
        [is_frozen(200), is_frozen(25_000, on_gpu=True), is_frozen(25_000, are_pairs=True)]
    )


def test_a_budget_sets_the_length(desk, topics, encoder):
    short, long = (desk.prepare(topics, model=encoder, budget=f"{n} seconds").spec for n in (1, 4))
    assert short.epochs is None and 3 * short.steps < long.steps
