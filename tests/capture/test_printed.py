"""Which printed numbers become which curves, at which steps."""

import io
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from stoker.launch.capture.backlog import Backlog
from stoker.launch.capture.patterns import Patterns
from stoker.runtime.errors import StokerError
from stoker.spec.run import Spec
from stoker.spec.text import apply_overrides, parse_overrides
from stoker.spec.words import is_override
from tests.capture.printing import curves_of


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("iter {n}: loss {v}, time 12.{n}ms", ["loss"]),
        ("step {n}: train loss {v}, val loss {v}", ["train/loss", "val/loss"]),
        (
            "Epoch [{n}/20] | Train Loss: {v} Acc: {v}% | Val Loss: {v} Acc: {v}%",
            ["train/loss", "train/acc", "val/loss", "val/acc"],
        ),
        (
            "2031-01-05 10:0{n}:00,123 - INFO - train.py:4{n} - step={n} loss_val={v} lr={v} eta=0:0{n}:10",
            ["val/loss", "lr"],
        ),
        ("\x1b[1;32mstep\x1b[0m {n} \x1b[31mloss\x1b[0m \x1b[1m{v}\x1b[0m", ["loss"]),
        ('{{"loss": {v}, "step": {n}, "split": "val"}}', ["val/loss"]),
        ("{{'epoch': {n}, 'val/f1': np.float64({v})}}", ["val/f1"]),
        ("step {n} loss tensor({v}, device='cuda:0', grad_fn=<Mean0>)", ["loss"]),
        ("Cost after iteration {n}: {v}", ["cost"]),
        ("Episode {n}\tLast reward: {v}\tAverage reward: {v}", ["last_reward", "average_reward"]),
        ("[val] step {n}/100 loss {v}", ["val/loss"]),
        ("[{n}/9] Loss_D: {v} D(G(z)): {v} Acc@1 {v} top-5 {v}", ["loss_d", "d(g(z))", "acc@1", "top-5"]),
        ("step {n} | spread {v} | workers 4 | width 64", ["spread"]),
        ("val loss {v} | loss {v} | step {n}", ["val/loss", "loss"]),
        ("step {n} size_loss {v} size {v}", ["size_loss"]),
        ("Step {n}\nloss: {v}", ["loss"]),
        ("epoch {n} val_loss {v}\nSaved the best model with val_loss={v}\nval_loss: {v}", ["val/loss"]),
        ("[rank1]: step {n} loss 9.{n}\n[rank0]: step {n} loss {v}", ["loss"]),
    ],
)
def test_common_forms(form, names):
    values = {2: "2.5", 4: "-.25", 5: "1e-05", 7: "1,200.5"}
    text = "\n".join(form.format(n=step, v=value) for step, value in values.items())
    assert curves_of(text) == {name: {2: 2.5, 4: -0.25, 5: 1e-05, 7: 1200.5} for name in names}


def test_values_that_are_not_plain():
    curves = curves_of("step 1 loss nan acc 12/100\nstep 2 loss -inf acc 9863/10000 (99%)\nstep 1,000 loss 3 acc 1/0")
    assert math.isnan(curves["loss"].pop(1))
    assert curves == {"loss": {2: -math.inf, 1000: 3}, "acc": {1: 0.12, 2: 98.63}}


NO_SERIES = """
    Namespace(epoch=10, lr=0.001, loss_weight=0.5)
    number of parameters: 1{n}.65M
    torch 2.{n}.0, CUDA 12.1, 2031-01-1{n}, seed {n}
    epochs: 10 lr: 0.1 batch_size: 64
    epoch: 100, lr: 0.1, step: 5
    learning_rate = 0.001
    precision: 16
    Downloading shard {n}/3: {n}2.5%
    [{n}/5] copying 1{n}.5 MB
    step {n}0 ETA {n}0s, elapsed: {n}.5
    wrote out/model_{n}.pt size=12{n}
    epoch={n}-step={n}00-val_loss=0.{n}.ckpt
    weights.bin:  {n}0%|█         | {n}4.0M/440M [00:01<00:09, 4{n}.0MB/s]
    processed {n}00 files
    Loaded checkpoint of epoch {n} with loss 0.{n}
"""


def test_what_is_no_series_makes_no_curve_and_moves_no_step():
    noise = "".join(NO_SERIES.format(n=n) for n in (1, 2, 3))
    assert curves_of(noise + "Test accuracy: 0.9", results=(results := {})) == {}
    assert results == {"test/accuracy": 0.9}
    assert curves_of(f"{noise}epoch 1 loss 0.5\n{noise}epoch 2 loss 0.25") == {"loss": {1: 0.5, 2: 0.25}}


def test_one_value_counts_if_the_spec_is_judged_by_it():
    assert curves_of("Validation loss: 0.5", known=["val/loss"]) == {"val/loss": {1: 0.5}}


@pytest.mark.parametrize(
    ("form", "counts", "steps"),
    [
        ("epoch {e} step {n} loss {v}", [0, 10, 0, 10], [0, 10, 20, 30]),
        ("epoch {e} step {n} loss {v}", [10, 20, 30, 40], [10, 20, 30, 40]),
        ("[{e}, {n:5}] loss: {v}", [10, 20, 10, 20], [10, 20, 30, 40]),
        ("Epoch {e}/2\nloss: {v}  [{n:3}/ 25]", [10, 20, 10, 20], [10, 20, 35, 45]),
        ("Epoch: [{e}][{n:3}/25]\tLoss {v} (9.0)", [1, 11, 1, 11], [1, 11, 26, 36]),
        ("batch {n} loss {v}", [0, 10, 0, 10], [0, 10, 20, 30]),
        ("Epoch {e}, Loss: {v}", [0] * 4, [1, 2, 3, 4]),
        ("loss {v}", [0] * 4, [1, 2, 3, 4]),
    ],
)
def test_steps_go_on_through_epochs_and_attempts(form, counts, steps):
    lines = [form.format(e=1 + at // 2, n=count, v=at + 0.5) for at, count in enumerate(counts)]
    expected = {"loss": {step: at + 0.5 for at, step in enumerate(steps)}}
    assert curves_of("\n".join(lines)) == expected
    assert curves_of("\n".join(lines[:3]), "\n".join(lines), goes_on=False) == expected
    if "{e}" in form:
        for reached in (2, 3, 4):
            assert curves_of("\n".join(lines[:reached]), "\n".join(lines[2:])) == expected


def test_a_count_of_what_is_left_goes_on_from_the_checkpoint():
    attempts = "1/9 loss 0.1\n2/9 loss 0.2\n3/9 loss 0.9", "1/7 loss 0.3\n2/7 loss 0.4"
    assert curves_of(*attempts) == {"loss": {1: 0.1, 2: 0.2, 3: 0.3, 4: 0.4}}


def test_an_evaluations_batches_are_no_steps():
    epoch = """
        Epoch: [{e}][ 50/100]\tLoss {e}.5 (9.0)
        Epoch {e} loss {e}.75
        Test: [ 1/20]\tLoss 0.01 (0.01)\tAcc@1 99.0 (99.0)
        Test: [11/20]\tLoss 0.02 ({e}.25)\tAcc@1 98.0 (50.0)
         *   Acc@1 {e}1.0
    """
    assert curves_of(epoch.format(e=1) + epoch.format(e=2)) == {
        "loss": {50: 1.5, 150: 2.5},
        "epoch_loss": {50: 1.75, 150: 2.75},
        "test/loss": {50: 1.25, 150: 2.25},
        "test/acc@1": {50: 11, 150: 21},
    }


@pytest.mark.parametrize("interval", [0, 60])
def test_a_postfix_gives_a_point_each_time_that_it_is_set(interval):
    screen = io.StringIO()
    for epoch in (0, 1):
        for batch in (bar := tqdm(range(5), f"Epoch {epoch}", file=screen, mininterval=interval)):
            bar.set_postfix(loss=5 * epoch + batch + 0.5)
        for batch in (bar := tqdm(range(3), "Validating", file=screen, mininterval=interval)):
            bar.set_postfix(loss=epoch + batch)
    assert curves_of(screen.getvalue()) == {"loss": {at: at + 0.5 for at in range(10)}, "val/loss": {5: 2, 10: 3}}


@pytest.mark.parametrize(("has_bar", "steps"), [(True, (10, 20, 30)), (False, (1, 2, 3))])
def test_the_trainers_lines_take_their_steps_from_its_bar(has_bar, steps):
    def attempt(*reached):
        screen = io.StringIO()
        with tqdm(total=30, file=screen, mininterval=60, disable=not has_bar) as bar:
            for step in reached:
                bar.update(step - bar.n)
                bar.write(str({"loss": f"{step}.5", "epoch": f"{step / 20:.4g}"}), screen)
                with tqdm(total=4, file=screen, disable=not has_bar):
                    bar.write(str({"eval_loss": step, "eval_runtime": step, "epoch": step / 20}), screen)
            bar.write(str({"train_runtime": "3.5", "train_loss": "1.5", "epoch": "1.5"}), screen)
        return screen.getvalue()

    expected = {"loss": dict(zip(steps, (10.5, 20.5, 30.5))), "val/loss": dict(zip(steps, (10, 20, 30)))}  # noqa: B905
    assert curves_of(attempt(10, 20, 30)) == curves_of(attempt(10, 20), attempt(20, 30)) == expected


WORDS = ["epoch", "step", "loss", "val", "Test:", "acc", "/", "[", "]", ":", "=", "0", "1", "7", "2.5", "nan", "9" * 30]


@given(
    st.lists(st.sampled_from([*WORDS, " ", " ", "\n", "%", "'", "3/4 [00:01<00:02, 1it/s, ", "²", "٣"]), max_size=80)
)
def test_no_text_is_an_error(pieces):
    for curve in curves_of("".join(pieces), " ".join(pieces)).values():
        assert min(curve) >= 0


def test_patterns_take_the_place_of_the_usual_forms():
    text = "iter 5 loss 0.5 <<1e-3>>\nat 70 we have 12/100,\niter 9 loss 0.4 <<1e-3>>\n<<none>>"
    patterns = {"mine": "<<(.*)>>", "share": r"at (?P<step>\d+) we have (\S+)"}
    assert curves_of(text, patterns=patterns) == {"mine": {5: 1e-3, 9: 1e-3}, "share": {70: 0.12}}
    assert curves_of("x=1\nx=1\nx=2", patterns={"x": "x=(.)"}) == {"x": {1: 1, 2: 1, 3: 2}}


@pytest.mark.parametrize(
    "pattern",
    [
        r"top5 [\d.]+",
        "top5",
        r"iter \d+: top5 \S+",
        r"iter (\d+): top5 (\S+)",
        r"(?P<step>\d+): top5",
        r"top5 (\S+) .*(7)",
    ],
)
def test_the_number_is_found_with_or_without_groups(pattern):
    assert curves_of("iter 3: top5 0.5, of 7\niter 6: top5 0.25, of 7", patterns={"x": pattern}) == {
        "x": {3: 0.5, 6: 0.25}
    }


def test_a_pattern_that_would_never_end_is_given_up():
    told = []
    patterns = Patterns({"slow": "((a+)+)$", "fine": r"(\d)"}, told.append)
    for _ in range(2):
        assert patterns.search("a" * 99 + "7") == ({"fine": 7}, None)
    assert len(told) == 1 and "metrics.slow took too long" in told[0]


def test_a_pattern_is_taken_as_typed_and_checked():
    word = r"metrics.val/loss=loss: ([\d.]{1,9}), #"
    assert is_override(word)
    assert apply_overrides({}, parse_overrides([word])) == {"metrics": {"val/loss": r"loss: ([\d.]{1,9}), #"}}
    for spec, said in [
        ({"command": "x", "metrics": {"a": "(["}}, "metrics.a: is not a regular expression"),
        ({"trial": "a:B", "metrics": {}}, "metrics: .*(command|effect)"),
    ]:
        with pytest.raises(StokerError, match=said):
            Spec.parse(spec)


def test_a_flood_loses_its_oldest_lines_and_no_half_of_one():
    backlog, began = Backlog(), time.time()
    for _ in range(20):
        backlog.append(b"5\n" + b"x" * 2**20 + b"\nloss 0.")
    backlog.append(b"5\n")
    assert list(backlog.lines()) == ["loss 0.5"] * 7
    assert backlog.has_skipped and backlog.time >= began
    backlog.append(b"first\n" + b"x\n" * 2**16 + b"last\n")
    next(backlog.lines())
    backlog.skip_to_end()
    rest = list(backlog.lines())
    assert len(rest) < 2**13 and rest[-1] == "last"
