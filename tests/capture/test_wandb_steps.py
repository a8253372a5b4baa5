"""The steps of what wandb's hook reports. tests/integrations/frameworks has the real package."""

from pathlib import Path

import pytest

from stoker.launch.capture.wandb_runs import Save, WandbRuns


class Kept(dict):
    def add(self, source, name, step, value, at):
        self[name] = {each: old for each, old in self.get(name, {}).items() if each < step} | {step: value}


def log(values, step=None, commit=None, run="a", time=0):
    return {"kind": "log", "run": run, "time": time, "step": step, "commit": commit, "values": values}


def axis(name, key):
    return {"kind": "axis", "run": "a", "name": name, "axis": key}


def curves_of(*attempts, saves=(), restored=None):
    """`saves` are those that the supervisor saw, and `restored` is what each later attempt starts from."""
    kept, state = Kept(), {}
    for reports in attempts:
        runs = WandbRuns(kept, Path(), state, restored if state else None)
        for report in reports:
            runs.take(report)
        runs.finish()
        runs.note_saves([each.step for each in saves], dict(saves).get)
        state = runs.state
    return kept


def test_rows_are_numbered_as_wandb_does():
    reports = [log({"a": 1}), log({"b": 2}, commit=False), log({"a": 3}), log({"a": 4}, 9), log({"a": 5}, 9)]
    reports += [log({"a": 6}, 3), log({"b": 7}), log({"b": 8})]
    assert curves_of(reports) == {"a": {0: 1, 1: 3, 9: 5}, "b": {1: 2, 9: 7, 10: 8}}


def test_a_defined_axis_is_used_and_is_no_curve():
    reports = [axis("*", "step"), axis("val/*", "epoch"), axis("acc", "share"), log({"loss": 1, "step": 10})]
    reports += [log({"val/loss": 2}, commit=False), log({"epoch": 3}), log({"norm": 4, "acc": 5, "share": 0.5})]
    assert curves_of(reports) == {"loss": {10: 1}, "val/loss": {3: 2}, "norm": {10: 4}, "acc": {2: 5}}


def test_a_second_init_that_begins_again_has_curves_of_its_own():
    reports = [log({"loss": 1}), log({"loss": 2}, run="b"), log({"loss": 3}, 5, run="c")]
    assert curves_of(reports) == {"loss": {0: 1, 5: 3}, "run2/loss": {0: 2}}


@pytest.mark.parametrize("again_from", [0, 2, 4])
def test_a_later_attempt_is_placed_by_the_scripts_own_counter(again_from):
    rows = [log({"iter": 250 * row, "loss": row}) for row in range(6)]
    assert curves_of(rows[:4], rows[again_from:]) == curves_of(rows)


def test_without_a_counter_it_goes_on_only_from_a_checkpoint():
    attempts = [log({"loss": 1})], [log({"loss": 2})]
    assert curves_of(*attempts) == {"loss": {0: 2}}
    assert curves_of(*attempts, restored=Save(1, 1)) == {"loss": {0: 1, 1: 2}}


@pytest.mark.parametrize("saved_at", [2.1, 1.9], ids=["logs, then saves", "saves, then logs"])
@pytest.mark.parametrize("is_seen", [True, False], ids=["its program dies", "its supervisor dies"])
def test_rows_after_the_checkpoint_are_not_doubled(saved_at, is_seen):
    rows, save = [log({"loss": row}, time=row) for row in range(7)], Save(300, saved_at)
    saves = [Save(100, 0.1), save] if is_seen else [Save(100, 0.1)]
    assert curves_of(rows[:5], rows[3:], saves=saves, restored=save) == curves_of(rows)


@pytest.mark.parametrize("step", [10, 20], ids=["a fork from an earlier one", "the newest"])
def test_slow_validations_do_not_shift_the_rows_after_a_checkpoint(step):
    rows = [log({"loss": row}, time=row + 100 * (row // 10)) for row in range(30)]
    saves = [Save(10, 109.1), Save(20, 219.1)]
    assert curves_of(rows[:26], rows[step:], saves=saves, restored=saves[step // 20]) == curves_of(rows)
