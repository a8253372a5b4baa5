import pytest

from stoker.runtime.errors import StokerError
from stoker.spec.text import Choices, apply_overrides, parse_overrides, read_spec_file

CLEAN = "name: 2026-01-31\noptimizer:\n  lr: 1e-4\nparams: {country: no}\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n# mine\n{CLEAN}\n\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "spec.yaml").write_bytes(saved)
    assert read_spec_file(path) == {"name": "2026-01-31", "optimizer": {"lr": 1e-4}, "params": {"country": "no"}}


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "should hold keys with values"),
        (b"a: 1\nb:\n\tc: 2\n", "line 3"),
        (b"epochs: 1\nepochs: 2\n", "duplicate key"),
        ("name: caf\xe9".encode("cp1252"), "UTF-8"),
        (b"a: !!python/object/apply:os.getpid []", "not valid YAML"),
        (b"a: &a [*a]", "more than 20,000 values"),
        (
            b"a: &a [1,1]\n"
            + b"".join(b"%c: &%c [%b]\n" % (c, c, b",".join([b"*%c" % (c - 1)] * 9)) for c in b"bcdefghij"),
            "more than 20,000 values",
        ),
        (b"#" * (2**20 + 1), "larger than 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named(tmp_path, saved, message):
    (path := tmp_path / "spec.yaml").write_bytes(saved)
    with pytest.raises(StokerError, match=message):
        read_spec_file(path)


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("optimizer.lr=1e-4", 1e-4),
        ("shuffle=false", False),
        ("resources.gpus=[0,1]", [0, 1]),
        ("optimizer={name: sgd, lr: 1}", {"name": "sgd", "lr": 1}),
        ("optimizer.lr=0.1,0.01", Choices([0.1, 0.01])),
        ("params.note='a,b'", "a,b"),
        ("params.note=take #2", "take #2"),
        ("params.note=why: because", "why: because"),
        ("name=007, again", "007, again"),
        ("env.LIST=1,2", "1,2"),
        ("model=run:abc", "run:abc"),
    ],
)
def test_an_override_is_read_as_people_mean_it(word, value):
    assert parse_overrides([word]) == {word.partition("=")[0]: value}


def test_a_comma_list_on_a_list_key_suggests_brackets():
    with pytest.raises(StokerError, match=r"resources.gpus=\[0,1\]"):
        parse_overrides(["resources.gpus=0,1"])


def test_overrides_reach_into_short_forms_and_replace_the_length():
    values = {"data": "x", "optimizer": "sgd", "epochs": 3}
    changed = apply_overrides(values, {"data.size": 8, "optimizer.lr": 1, "steps": 9, "params.a.b": 2})
    assert changed == {
        "data": {"path": "x", "size": 8},
        "optimizer": {"name": "sgd", "lr": 1},
        "steps": 9,
        "params": {"a": {"b": 2}},
    }
    assert values["epochs"] == 3


@pytest.mark.parametrize(
    ("words", "section"),
    [
        (["parallel.workers=2", "parallel=easgd"], {"strategy": "easgd", "workers": 2}),
        (["optimizer.lr=0.5", "optimizer=sgd"], {"name": "sgd", "lr": 0.5}),
        (["optimizer.lr=0.5", "optimizer=sgd,adam"], {"name": Choices(["sgd", "adam"]), "lr": 0.5}),
        (["optimizer.lr=0.5", "optimizer={name: sgd, lr: 1}"], {"name": "sgd", "lr": 0.5}),
        (["best.goal=max", "best=score"], {"metric": "score", "goal": "max"}),
    ],
)
def test_overrides_of_one_section_all_count_in_either_order(words, section):
    for order in (words, words[::-1]):
        assert list(apply_overrides({}, parse_overrides(order)).values()) == [section]


def test_a_short_form_keeps_the_files_other_keys_but_not_the_goal_of_another_metric():
    values = {
        "model": {"name": "resnet18", "freeze": True},
        "best": {"metric": "val/loss", "goal": "min", "patience": 2},
    }
    assert apply_overrides(values, {"model": "resnet50", "best": "val/accuracy"}) == {
        "model": {"name": "resnet50", "freeze": True},
        "best": {"metric": "val/accuracy", "patience": 2},
    }
