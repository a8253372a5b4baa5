"""The form's fields and YAML say the same."""

from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from stoker.runtime.errors import StokerError
from stoker.server.forms.drafts import draft
from stoker.server.forms.fields import form_fields
from stoker.server.people.person import Person
from stoker.spec.base import SpecError
from stoker.spec.run import Spec
from stoker.spec.search import identity
from stoker.spec.sweep import member_spec, sample_points, settle
from stoker.spec.text import apply_overrides


def problems(**fields):
    return {each["field"]: each["message"] for each in draft({"fields": fields})["problems"]}


def test_every_key_of_the_spec_is_a_field_with_an_explanation():
    fields = form_fields()
    assert {key.partition(".")[0] for key in fields} == set(Spec.model_fields)
    assert [key for key, field in fields.items() if not field["description"]] == []
    assert (fields["class_weights"]["group"], fields["class_weights"]["tasks"]) == ("For this task", ["classification"])
    assert fields["optimizer.momentum"]["only_for"] == ["sgd", "nesterov", "rmsprop"]
    assert (fields["schedule.min_lr"]["only_for"], fields["parallel.alpha"]["only_for"]) == (None, ["easgd"])
    assert (fields["epochs"]["kinds"], fields["trial"]["kinds"]) == (["data", "trial"], ["trial"])


@pytest.mark.parametrize(
    "yaml",
    [
        "{data: flowers, name: '1e3, or so', model: resnet18, augment: none, best: val/accuracy, epochs: 0.5}",
        "{data: {path: a, channel: [3, 2, 1]}, optimizer: {name: adam, betas: [0.8, 0.9]}, resources: {gpus: [0, 1]}}",
        "{trial: 'a.py:B', shuffle: false, schedule: {name: multistep, at: 50}, env: {A: '1,2', B: \"x\\ny\"}}",
        "{command: 'python a.py --x 1,2', params: {a: '7', b: 'x, y', c: [1, {d: null}], 'e=f': '', g.h: '#'}}",
    ],
)
def test_yaml_comes_back_from_the_form_as_the_same_spec(yaml):
    written = draft({"yaml": yaml})
    again = draft({"yaml": draft({"fields": written["fields"]})["yaml"]})
    assert written["problems"] == again["problems"] == []
    assert Spec.parse(again["spec"]) == Spec.parse(written["spec"])


_TEXT = st.text("a1.,=#:'\"[{ \n-é", max_size=6)
_VALUES = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | _TEXT


@settings(max_examples=150)
@given(st.dictionaries(_TEXT, _VALUES | st.lists(_VALUES, max_size=2), min_size=1, max_size=3))
def test_any_params_come_back_from_the_form(params):
    spec = {"command": "a", "params": params}
    assert identity(draft({"fields": draft({"spec": spec})["fields"]})["spec"]) == identity(spec)


# Values that some key takes, and text that is easily mangled.
_LIKELY = st.sampled_from(
    [1, 2, 0.5, 1.0, True, "none", "auto", "sgd", "a, b", "1,2", " a", "a\nb", '"a"', "[a]", "", ["a", "b"], [1, 2], {}]
)
_ANY_KEY = st.sampled_from([*form_fields(), "augment", "model", "parallel", "epoks", "optimizer.beta", "params.x"])
_SWEPT = st.lists(st.sampled_from([1, 2, 0.5, "sgd", "adam", "a, b", None]), min_size=2, max_size=2, unique=True)
_SPACE = st.dictionaries(st.sampled_from(["epochs", "steps", "optimizer.name", "params.x", "env.A", "x"]), _SWEPT)


def meaning(values):
    """The specs of the runs that it makes, or None if it has a mistake."""
    try:
        spec = Spec.parse(values)
        search = spec.is_sweep and (spec := settle(spec)).search
        runs = [member_spec(spec.dump(), point) for point in sample_points(search)] if search else [spec]
    except SpecError:
        return None
    return sorted(
        identity({key: value for key, value in run.dump().items() if value != {} or key in _SAY}) for run in runs
    )


# Even empty, these say something.
_SAY = ("augment", "parallel")


@settings(max_examples=200)
@given(
    st.sampled_from([{"data": "a"}, {"trial": "a.py:B"}, {"command": ["a", "b c"]}]),
    st.dictionaries(_ANY_KEY, _LIKELY | _VALUES, max_size=2),
    _SPACE,
)
def test_any_spec_keeps_its_meaning_and_its_keys_through_the_form(kind, keys, space):
    spec = dict(kind)
    with suppress(SpecError):
        spec = apply_overrides(spec, keys | ({"search.space": space} if space else {}))
    assume(all(value is not None for value in keys.values()) and spec.get("search") != {"space": {}})
    fields = draft({"spec": spec})["fields"]
    again = draft({"yaml": draft({"fields": fields})["yaml"]})
    assert meaning(spec) in (None, meaning(again["spec"]))
    assert {key.partition(".")[0] for key, text in again["fields"].items() if text} >= {
        key for key, value in spec.items() if value != {} and key != "search"
    }


def test_several_values_make_a_sweep_and_return_to_their_fields():
    fields = {"trial": "a.py:B", "optimizer.lr": "0.1, 0.01", "params": "width=1, 2, 3\ndepth=4"}
    sweep = draft({"fields": fields})
    assert sweep["runs"] == 6
    assert sweep["spec"]["search"] == {"space": {"optimizer.lr": [0.1, 0.01], "params.width": [1, 2, 3]}}
    assert {key: text for key, text in draft({"yaml": sweep["yaml"]})["fields"].items() if text} == fields
    assert draft({"fields": fields | {"search.space": "epochs={min: 1, max: 9}"}})["runs"] == 20


def test_mistakes_are_told_at_their_fields():
    found = problems(trial="a.py:B", epochs="x", params="width", **{"resources.gpus": "0,1"})
    assert found.keys() == {"epochs", "params", "resources.gpus"}
    assert "width" in draft({"fields": {"trial": "a.py:B", "params": "width"}})["yaml"]
    for epochs in ("1", "1, 2"):
        assert "not both" in problems(trial="a.py:B", epochs=epochs, steps="1")["steps"]
    for key, text in {"optimizer.lr": "0,01", "optimizer.weight_decay": "0,1", "batch_size": "1,024"}.items():
        assert "would be several values" in problems(trial="a.py:B", **{key: text})[key]
    assert "several values" in problems(trial="a.py:B", **{"optimizer.lr": "2,5e-4"})["optimizer.lr"]
    assert problems(trial="a.py:B", **{"optimizer.lr": "1e-3,1e-2", "optimizer.weight_decay": "0,1e-4"}) == {}
    assert problems(trial="a.py:B", seed="0,1", epochs="1,2", **{"optimizer.lr": "0.1,0.01"}) == {}
    assert "batch_size=0" in problems(trial="a.py:B", batch_size="8, 0")["batch_size"]


@pytest.mark.parametrize("yaml", ["a: [", "- 1", "a: &a [*a]", "name: !!binary aGk="])
def test_yaml_that_is_no_spec_is_refused(yaml):
    with pytest.raises(StokerError, match="The spec"):
        draft({"yaml": yaml})


def test_the_preview_and_the_defaults_are_those_that_train():
    trial = draft({"fields": {"trial": "a.py:B", "optimizer.name": "sgd", "schedule.name": "linear"}})
    assert (trial["defaults"]["optimizer.lr"], trial["defaults"]["epochs"]) == ("0.01", "10")
    assert trial["schedule"]["factor"] == pytest.approx([1 - percent / 100 for percent in trial["schedule"]["percent"]])
    images = draft({"fields": {"data.path": "flowers"}})["defaults"]
    assert images["schedule.name"] == "cosine"
    assert "epochs" not in images


@pytest.mark.parametrize(
    ("fields", "factors", "epochs"),
    [
        ({"schedule.name": "halving", "schedule.start": "2", "epochs": "4"}, [1, 0.5, 0.25, 0.125], None),
        ({"schedule.name": "halving", "schedule.start": "3", "steps": "9"}, [1, 0.5, 0.125, 1 / 32], 8),
        ({"schedule.name": "fixed", "schedule.warmup": "500 steps", "steps": "1000"}, [0.002, 0.502, 1, 1], None),
        ({"schedule.name": "fixed", "schedule.warmup": "500 steps"}, [1, 1, 1, 1], None),
        ({"schedule.name": "linear", "schedule.min_lr": "0.1", "optimizer.lr": "0.5"}, [1, 0.8, 0.6, 0.4], None),
    ],
)
def test_the_preview_guesses_no_length(fields, factors, epochs):
    preview = draft({"fields": {"data.path": "flowers", **fields}})["schedule"]
    assert (preview["factor"][::50], preview["first_epochs"]) == (pytest.approx(factors), epochs)
    assert bool(preview["notes"]) == ("schedule.warmup" in fields and "steps" not in fields)


def test_numbers_stay_as_they_were_typed():
    fields = {"command": "echo {v} {w}", "params": "v=1.10\nw=1e-3, 2.0"}
    written = draft({"yaml": draft({"fields": fields})["yaml"]})
    assert {key: text for key, text in written["fields"].items() if text} == fields
    assert written["spellings"]["params.v"] == {"1.1": "1.10"}


def test_a_flat_spec_has_a_line_for_each_key():
    assert draft({"fields": {"command": "a", "seed": "1"}})["yaml"] == "command: a\nseed: 1\n"


def test_a_guest_is_told_before_submitting():
    def found(**fields):
        return draft({"fields": {"data.path": "flowers", **fields}}, Person("gil", "guest"))["problems"]

    assert found(epochs="1") == []
    assert [each["field"] for each in found(priority="1")] == ["priority"]
    assert "a guest may not" in found(env="A=1")[0]["message"]
