"""Fine-tuning, and what is then done with the model."""

import json
import math
import shutil
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, BertConfig, BertModel

from stoker.datasets.chats.dataset import ChatDataset
from stoker.models.generation import evaluation as scoring
from stoker.models.generation import family
from stoker.models.generation.examples import Encoded, encode
from stoker.models.generation.lora import blocks_of
from stoker.models.generation.network import Network
from stoker.models.generation.packing import Example
from stoker.models.generation.recipes import Load
from stoker.runtime.errors import StokerError
from stoker.runtime.start import open_run
from stoker.worker.train import prepare_loop
from tests.generation.tiny import COLOURS, chat, make_model, make_tokenizer, save_model, write_rows
from tests.generation.workshop import LEARNS
from tests.training.taped import use_tapes

PROMPTS = ["and sky", "tell me about coal again please", "now snow", "what of grass today"]
SHORT = {"steps": 6, "batch_size": 8, "validate_every": "3 steps"}


def plainly(model, folder, prompts):
    """As the reader of Transformers' manual would ask it."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for prompt in prompts:
        messages = chat(prompt, system=None)["messages"]
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**inputs)[0, inputs["input_ids"].shape[1] :]
        yield tokenizer.decode(written, skip_special_tokens=True).strip()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("architecture", "template", "lora"), [("llama", "chatml", 16), ("gpt2", "none", 16), ("gemma3_text", "strict", 0)]
)
def test_a_model_learns_to_answer_and_to_stop_and_its_exports_answer_alike(
    workshop, base, colours, monkeypatch, architecture, template, lora
):
    folder = base(architecture, template)
    loop = workshop.train(colours, model=folder, lora=lora, **LEARNS)
    run = loop.run.id
    # Prompts of unequal length go through together, and one that it has not learnt gets some answer too.
    prompts = [*PROMPTS, "zebra " * 9]
    answers = [each["answer"] for each in workshop.predict(run, *prompts)]
    assert answers[:4] == [COLOURS[thing] for thing in ("sky", "coal", "snow", "grass")]

    evaluation = workshop.evaluate(run)
    tested = workshop.tested(run)
    assert evaluation["exact_match"] == tested["test/exact_match"] > 0.9 and evaluation["loss"] == tested["test/loss"]
    assert evaluation["base"]["exact_match"] == 0 and evaluation["base"]["loss"] > 3 * evaluation["loss"]
    expected, before, after = evaluation["blocks"][1]["items"][-1]["cells"]
    assert expected == after != before
    assert workshop.events(run, "verdict")[0]["verdict"].startswith(
        f"Exact match is {evaluation['exact_match']:.1%} on 13"
    )
    assert tested["test/perplexity"] == pytest.approx(math.exp(tested["test/loss"]))
    samples = workshop.events(run, "text")
    assert [each["step"] for each in samples] == [40] * 3 + [80] * 3
    assert any(f"Answer: {colour}\nExpected: {colour}" in samples[-1]["text"] for colour in COLOURS.values())

    check_answers_in_other_tokens(workshop.trained(run), monkeypatch)

    merged = workshop.export(run, "folder")
    assert list(plainly(AutoModelForCausalLM.from_pretrained(merged), merged, prompts)) == answers
    if not lora:
        with pytest.raises(StokerError, match="has no adapter"):
            workshop.export(run, "adapter")
        return
    adapter = workshop.export(run, "adapter")
    adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folder), adapter)
    adapted.base_model.model.generation_config = adapted.generation_config.from_pretrained(adapter)
    assert list(plainly(adapted, adapter, prompts)) == answers
    assert json.loads((adapter / "adapter_config.json").read_text())["base_model_name_or_path"] == folder


@pytest.fixture(scope="module")
def brief(_workshop, base, colours):
    """A run that has only begun to learn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_HOME", str(_workshop.home.path))
        return _workshop.train(colours, model=base(), **LEARNS | {"steps": 16, "optimizer": {"lr": 0.01}}).run.id


def test_exact_match_is_that_of_the_answers_that_predict_gives(workshop, brief, colours):
    rows = list(map(json.loads, colours.read_text().splitlines()))
    answers = workshop.predict(brief, files=[colours])
    assert [each["text"] for each in answers] == [row["messages"][1]["content"] for row in rows]
    right = [each["answer"] == row["messages"][2]["content"] for each, row in zip(answers, rows, strict=True)]
    evaluation = workshop.evaluate(brief, dataset=None, data={"path": str(colours)})
    assert 0 < evaluation["exact_match"] == sum(right) / len(right) < 1


def test_a_run_in_bfloat16_ends_with_what_evaluate_gives_even_if_its_test_is_paused(workshop, base, colours):
    run = workshop.submit(colours, model=base(), steps=2, precision="bfloat16")
    with open_run("", {}, run) as opened:
        opened.should_stop = lambda: any(each["name"] == "test" for each in workshop.events(run, "phase"))
        assert not prepare_loop(opened).train() and not workshop.tested(run)
    workshop.attempt(run)
    evaluation = workshop.evaluate(run)
    assert workshop.tested(run)["test/loss"] == evaluation["loss"]
    assert workshop.events(run, "phase")[-1]["name"] == "test 100%"
    assert json.loads(workshop.home.run(run).final_evaluation.read_text())["evaluation"] == evaluation


def check_answers_in_other_tokens(trained, monkeypatch):
    """They match, and none has to be written for that."""
    chats = [chat("and sky", "blue"), chat("now snow", "pure white"), chat("now snow", "pure whiter")]
    cases = []
    for place, (each, encoded) in enumerate(zip(chats, encode(trained.template, chats, 256), strict=True)):
        # Letter by letter, as the model would not write it.
        whole, ending = encoded.examples[-1].tokens[: -encoded.last_answer], encoded.examples[-1].tokens[-1]
        answer = [*chain(*trained.template.encode(list(encoded.turns[-1].answer))), ending]
        example = Example(np.array([*whole, *answer], np.int32), np.arange(len(whole) + len(answer)) >= len(whole))
        spelt = Encoded([example], last_answer=len(answer))
        cases.append(scoring._Case(place, "", spelt, scoring.posed(each, encoded.turns[-1]), False))
    monkeypatch.setattr(trained, "write", lambda prompts, **_: [pytest.fail(prompt) for prompt in prompts])
    assert list(scoring._score(trained, cases, False, lambda: None).matches.values()) == [True, True, False]


@pytest.mark.parametrize("architecture", ["gpt2", "gemma3_text"])
def test_a_base_with_no_room_in_float32_gets_the_same_test(workshop, colours, tmp_path, monkeypatch, architecture):
    make_model(architecture).bfloat16().save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    monkeypatch.setattr(Load, "fits_in_float32", False)
    sizes, real = [], Network.__init__

    def note_size(network, model):
        sizes.append(sum(each.nbytes for each in blocks_of(model).parameters()))
        real(network, model)

    monkeypatch.setattr(Network, "__init__", note_size)
    run = workshop.train(colours, model=str(tmp_path), steps=1, precision="bfloat16").run.id
    assert workshop.tested(run)["test/loss"] == pytest.approx(workshop.evaluate(run)["loss"], rel=1e-5)
    trained, tested, evaluated = sizes
    assert tested < 1.1 * trained < 0.6 * evaluated


def test_a_prompt_beyond_the_context_is_shortened_and_the_base_can_be_asked_too(workshop, brief):
    trained = workshop.trained(brief)
    assert family.answer(trained, {"text": "sky " * 999})["truncated"]
    both = family.answer(trained, {"text": "and sky", "base": True})
    assert both["base"] != both["answer"] == family.answer(trained, {"text": "and sky"})["answer"]


def test_a_checkpoint_holds_the_adapter_and_nothing_of_the_base(workshop, brief):
    weights = workshop.weights(brief)
    assert all(name.startswith(("down.", "up.")) for name in weights)
    size = sum(each.nbytes for each in weights.values())
    assert sum(path.stat().st_size for path in workshop.checkpoint(brief).iterdir()) < 3 * size + 30_000


@pytest.mark.parametrize("settings", [{"precision": "bfloat16"}, {"lora": 0}], ids=["lora", "whole"])
def test_a_paused_run_ends_on_the_weights_of_one_that_was_not(workshop, colours, tmp_path, settings):
    folder = save_model(tmp_path / "model", "gpt2", "chatml")
    twin = workshop.train(colours, model=folder, **SHORT, **settings).run.id
    run = workshop.submit(colours, model=folder, **SHORT, **settings)
    workshop.attempt(run, pause_at=2)
    workshop.attempt(run)
    torch.testing.assert_close(workshop.weights(run), workshop.weights(twin), atol=0, rtol=0)


@pytest.mark.parametrize("settings", [{"activation_checkpointing": True}, {"lora": 0}], ids=["lora", "whole"])
def test_steps_that_are_replayed_as_graphs_make_the_same_updates(workshop, base, colours, monkeypatch, settings):
    settings = {"model": base(), "steps": 8, "batch_size": 8, "precision": "float32", **settings}
    settings |= {"optimizer": {"name": "sgd", "lr": 0.1}, "validate_every": "4 steps"}
    plain = workshop.weights(workshop.train(colours, **settings).run.id)
    tapes = use_tapes(monkeypatch)
    # As on a GPU, where a weight stays a tensor.
    monkeypatch.setattr("stoker.training.stepper.as_weight", lambda weight: weight)
    replayed = workshop.weights(workshop.train(colours, **settings).run.id)
    assert sum(tape.replays for tape in tapes) >= 4
    torch.testing.assert_close(replayed, plain, atol=1e-5, rtol=1e-4)


def test_the_update_is_the_same_however_the_batch_is_cut(workshop, base, colours):
    settings = {"model": base("gpt2", "none"), "steps": 2, "batch_size": 8, "precision": "float32"}
    settings |= {"optimizer": {"name": "sgd", "lr": 0.5}, "validate_every": "never"}
    whole, *cut = (workshop.weights(workshop.train(colours, accumulate=n, **settings).run.id) for n in (1, 3, 8))
    assert min(each.abs().max() for each in whole.values()) > 1e-3
    for weights in cut:
        torch.testing.assert_close(weights, whole, atol=1e-6, rtol=1e-4)


def test_a_run_goes_on_from_another_with_its_base_and_rank(workshop, brief, colours):
    run = workshop.train(colours, model=f"run:{brief}", steps=1, optimizer={"lr": 1e-9}).run.id
    torch.testing.assert_close(workshop.weights(run), workshop.weights(brief, "best"))
    with pytest.raises(StokerError, match="has lora=16"):
        workshop.prepare(colours, model=f"run:{brief}", lora=4)


def test_a_base_that_has_changed_is_refused(workshop, colours, tmp_path):
    folder = save_model(tmp_path / "model")
    run = workshop.submit(colours, model=folder, **SHORT)
    workshop.attempt(run, pause_at=1)
    shutil.copy(f"{save_model(tmp_path / 'other', initializer_range=0.1)}/model.safetensors", folder)
    for use in (workshop.attempt, lambda run: workshop.predict(run, "sky")):
        with pytest.raises(StokerError, match="are not those of revision files-"):
            use(run)


def test_folds_answer_each_example_once(workshop, base, tmp_path):
    data, paths = write_rows(tmp_path / "few.jsonl", [chat(f"sky {number}", "blue") for number in range(12)]), []
    for number in (1, 2):
        folder = workshop.home.run(workshop.submit(data, model=base(), steps=1))
        record = folder.read_record()
        folder.write_record(replace(record, dataset=f"{record.dataset}~{number}of2"))
        workshop.attempt(folder.id)
        paths += [json.loads(line)["path"] for line in folder.held_out_answers.read_text().splitlines()]
    assert sorted(paths) == sorted(f"few.jsonl:{line}" for line in range(1, 13))


def test_a_budget_is_turned_into_steps(workshop, base, colours, monkeypatch):
    monkeypatch.setattr(Load, "step_seconds", lambda *_: 1.0)
    trial = workshop.prepare(colours, model=base(), budget="20 seconds")
    assert trial.spec.steps == 16 and "stops after 64 of the 102 examples" in workshop.notices(trial.run.id)


def test_examples_that_were_also_trained_on_are_scored_apart(workshop, brief, tmp_path):
    own = ChatDataset(workshop.home.datasets / workshop.home.run(brief).read_record().dataset)
    asked, answer = (each["content"] for each in next(own.contents("train"))["messages"][-2:])
    write_rows(tmp_path / "train.jsonl", [chat("zebra", "zebra"), chat("now snow", "pure white")])
    write_rows(tmp_path / "test.jsonl", [chat(f"{asked} ", answer), chat("zebra", "zebra")])
    for other in ({"dataset": workshop.dataset(tmp_path).folder.name}, {"data": {"path": str(tmp_path)}}):
        evaluation = workshop.evaluate(brief, **{"dataset": None} | other)
        assert evaluation["leaked"] == 1 and "There is a leak" in evaluation["warnings"][0]
        assert evaluation["without_leaks"]["loss"] > evaluation["loss"]


def test_a_run_and_an_evaluation_both_match_a_conversation_by_its_last_answer(workshop, base, colours, tmp_path):
    rows = [json.loads(line)["messages"] for line in colours.read_text().splitlines()][:24]
    # Nothing could foretell the first answers of the test.
    for split, first in (("train", "blue"), ("test", "zebra")):
        write_rows(
            tmp_path / f"{split}.jsonl", [chat(row[1]["content"], first, "now snow", "pure white") for row in rows]
        )
    loop = workshop.train(tmp_path, model=base(), **LEARNS | {"steps": 60, "batch_size": 4})
    assert workshop.tested(loop.run.id)["test/exact_match"] == workshop.evaluate(loop.run.id)["exact_match"] == 1


def test_plain_text_has_a_loss_but_no_exact_match(workshop, base, tmp_path):
    (book := tmp_path / "book.txt").write_text(
        "".join(f"{n}: the sky is blue and the grass is green.\n\n" for n in range(300))
    )
    run = workshop.train(book, model=base("llama", "bos"), **LEARNS | {"steps": 8, "batch_size": 2}).run.id
    evaluation = workshop.evaluate(run)
    assert evaluation["exact_match"] is None and evaluation["loss"] < evaluation["base"]["loss"]


def test_what_was_cut_is_said_and_a_run_with_nothing_left_fails(workshop, base, tmp_path):
    rows = [chat(f"sky {number}", "blue " * 30) for number in range(9)]
    data = write_rows(tmp_path / "long.jsonl", rows)
    with pytest.raises(StokerError, match=r"Nothing is left to train on.*model.max_length=24"):
        workshop.prepare(data, model={"name": base(), "max_length": 24})
    data = write_rows(tmp_path / "mixed.jsonl", rows + [chat(f"sky {number}", "blue") for number in range(9)])
    trial = workshop.prepare({"path": str(data), "val": 0, "test": 0}, model={"name": base(), "max_length": 32})
    assert "Left out 9 train answers, such as mixed.jsonl:1" in workshop.notices(trial.run.id)


def test_an_encoder_and_keys_that_would_do_nothing_are_refused(workshop, base, colours, tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=400, **sizes)).save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    for settings, message in (
        ({"model": str(tmp_path)}, "needs a causal language model"),
        ({"model": {"name": base(), "freeze": False}}, "give lora=0"),
        ({"model": {"name": base(), "max_length": 999}}, "takes 256 tokens at most"),
    ):
        with pytest.raises(StokerError, match=message):
            workshop.prepare(colours, **settings)


def test_answers_that_the_tokenizer_cannot_write_are_named(workshop, brief, tmp_path):
    def warned(data):
        report = workshop.evaluate(brief, dataset=None, data={"path": str(data)})
        return [each for each in report["warnings"] if "tokenizer" in each]

    marked = write_rows(tmp_path / "marked.jsonl", [chat("sky", "blue"), chat("coal", "<s>black")])
    assert "1 of the expected answers as they were written, such as marked.jsonl:2" in warned(marked)[0]
    assert not warned(write_rows(tmp_path / "plain.jsonl", [chat("sky", "blue")]))
