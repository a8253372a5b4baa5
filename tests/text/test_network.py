import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from stoker.models.text.languages import is_english
from stoker.models.text.network import PACKABLE
from stoker.models.text.packing import pack, pad, usual_shape
from stoker.models.text.tokens import Tokens
from tests.text.tiny import ARCHITECTURES, rows, write_encoder, write_table


def as_texts(lengths):
    return [
        np.array([100 * place + np.arange(length), np.ones(length)], np.int32) for place, length in enumerate(lengths)
    ]


@given(st.lists(st.integers(1, 99), min_size=1, max_size=40), st.sampled_from([None, (4, 128)]))
def test_every_token_is_placed_once_and_in_order(lengths, shape):
    texts = as_texts(lengths)
    (grid, starts), (groups, places) = pack(texts, -7, shape), pad(texts, -7)
    padded = [row for group in groups for row in group.transpose(0, 1)]
    for place, (text, start) in enumerate(zip(texts, starts.tolist(), strict=True)):
        row, column = divmod(start, grid.shape[2])
        span = grid[:, row, column : column + lengths[place]].tolist()
        assert span == [*text.tolist(), list(range(lengths[place])), [place] * lengths[place]]
        ids, _, mask = padded[places[place]]
        assert ids[mask == 1].tolist() == text[0].tolist() and (ids[mask == 0] == -7).all()
    assert (grid[3] >= 0).sum() == (grid[0] != -7).sum() == sum(lengths)


def test_little_is_padding_and_one_shape_fits_nearly_all_batches():
    lengths = np.random.default_rng(0).lognormal(2.6, 0.55, (100, 32)).astype(int) + 2
    assert sum(pack(as_texts(each), 0).grid[0].numel() for each in lengths) < 1.08 * lengths.sum()
    assert len({pack(as_texts(each), 0).grid[0].numel() for each in lengths}) < 25
    shape = usual_shape(lengths.ravel(), 32)
    assert sum(pack(as_texts(each), 0, shape).grid.shape[1:] == shape for each in lengths) >= 98


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_transformers_answers_each_pair_alone_as_stoker_does_in_a_batch(desk, tmp_path, kind):
    table = [(text, "the old dog " * (number % 17) + "cat", label) for number, (text, label) in enumerate(rows(40))]
    data = write_table(tmp_path / "pairs.csv", table, ("premise", "hypothesis", "label"))
    loop = desk.train(data, model=write_encoder(tmp_path / "base", kind), steps=2)
    assert loop.trial.network.packs == (kind in PACKABLE)
    pairs = [row[:2] for row in table[:18]]
    # RoBERTa and its kin give this token no position.
    pairs.append(("my [PAD] cat", "the [PAD] old bus"))
    answers = desk.predict(loop.run.id, *pairs)
    assert {each["truncated"] for each in answers} == {False, True}

    folder = desk.export(loop.run.id, "folder")
    model, loading = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert not any(loading.values())
    for pair, answer in zip(pairs, answers, strict=True):
        chances = model(**tokenizer(*pair, truncation=True, return_tensors="pt")).logits[0].softmax(0)
        named = dict(zip(model.config.id2label.values(), chances.tolist(), strict=True))
        assert named == pytest.approx(answer["probabilities"], abs=1e-4)
    assert torch.tensor([list(each["probabilities"].values()) for each in answers]).std(0).max() > 1e-3


def test_only_what_does_not_fit_is_truncated(encoder):
    texts = [["cat " * 6], ["cat " * 7], ["dog " * 10**5], ["half \ud83d"], [""]]
    tokens = Tokens.of(texts, AutoTokenizer.from_pretrained(encoder), 8)
    assert tokens.lengths.tolist() == [8, 8, 8, 4, 2]
    assert tokens.truncated.tolist() == [False, True, True, False, False]
    assert [each[0, -1] for each in tokens.take(range(5))] == [2] * 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where is the card that I ordered in the café?", True),
        ("USB-C cable 2m black", True),
        ("Meine Karte ist noch nicht angekommen", False),
        ("No puedo pagar con mi tarjeta", False),
        ("我的卡还没有到", False),
        ("Моя карта не пришла", False),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert is_english([text] * 3 + ["What is my balance?"] * 7) == expected
