"""Sweeps that repeat each setting with several seeds, played without any process."""

import time

import pytest

from stoker.control import runs, sweeps
from stoker.control.sweep_scores import observe
from stoker.server.people.person import Person
from stoker.server.sweeps.intake import submit_sweep
from stoker.server.sweeps.views import sweep_detail
from stoker.spec.repeats import repeat_keys, without_seeds
from stoker.store import series
from stoker.store.find import find_trained
from stoker.store.ranking import members_of
from tests.control.test_ticks import control  # noqa: F401

# "lucky" has the best run, and "steady" the best mean.
LOSSES = {"lucky": [0.1, 0.9, 0.8], "steady": [0.5, 0.3, 0.4], "poor": [0.7, 0.7, 0.7]}


def play(control, loss_of, space, command="echo {x} {seed}", **search):  # noqa: F811
    """Ends one run after another, as the sweep makes them. A loss of None is a failure after a fine start."""
    spec = {"command": command, "seed": 0, "search": {"space": space, "max_parallel": 1, **search}}
    sweep = submit_sweep(control, Person("ann", "admin"), {"spec": spec})
    while True:
        with control.edit() as edit:
            waiting = [(member, run) for member, run in members_of(edit.session, sweep.id) if run.state == "queued"]
            if not waiting:
                return sweep_detail(control, edit.session, edit.session.get_one(type(sweep), sweep.id))
            member, run = waiting[0]
            loss, run.total_steps = loss_of(member.point), 16
            for step in (step for step in (1, 4, 16) if step > run.step and run.state == "queued"):
                series.append(edit.session, run.id, {"val/loss": [step, time.time(), loss or 0.0]}, 1, 0)
                run.step, run.summary = step, {"val/loss": loss or 0.0}
                observe(edit, run, None)
            if run.state == "queued":
                run.state = "failed" if loss is None else "finished"
            sweeps.advance(edit, sweep.id)


def winner(sweep):
    return next(member["values"] for member in sweep["members"] if member["run"] == sweep["best"])


@pytest.mark.parametrize(
    ("key", "command"),
    [("seed", "echo {x} {seed}"), ("params.seed", "echo {x} {seed}"), ("params.s", "echo {x} --seed={s}")],
)
def test_the_best_mean_wins_and_stays_when_its_other_runs_are_deleted(control, key, command):  # noqa: F811
    space = {"params.x": [*LOSSES], key: [0, 1, 2]}
    sweep = play(control, lambda point: LOSSES[point["params.x"]][point[key]], space, command)
    assert winner(sweep) == {"params.x": "steady", key: 1}
    assert (sweep["best_score"], sweep["best_std"], sweep["best_of"]) == pytest.approx((0.4, 0.1, 3))
    assert [each["settings"]["params.x"] for each in sweep["ranking"]] == ["steady", "lucky", "poor"]
    assert [member["rank"] for member in sweep["members"]] == [4, 6, 5, 3, 1, 2, 7, 8, 9]
    with control.edit() as edit:
        for _, run in members_of(edit.session, sweep["id"])[1:4]:
            runs.remove(edit, run)
    with control.database() as session:
        assert find_trained(session, sweep["id"]).id == sweep["best"]


def test_a_setting_does_not_win_by_the_seed_that_survived(control):  # noqa: F811
    losses = LOSSES | {"lucky": [0.1, None, None]}
    sweep = play(
        control, lambda point: losses[point["params.x"]][point["seed"]], {"params.x": [*losses], "seed": [0, 1, 2]}
    )
    assert winner(sweep)["params.x"] == "steady"
    assert sweep["ranking"][-1] == {"settings": {"params.x": "lucky"}, "mean": 0.1, "std": None, "runs": 1, "total": 3}


@pytest.mark.parametrize("keys", [("seed", "params.x"), ("params.x", "seed")])
def test_early_stopping_judges_the_mean_and_takes_back_what_a_first_seed_made_it_do(control, keys):  # noqa: F811
    losses = LOSSES | {"steady": [0.7, 0.2, 0.3]}
    space = {key: [0, 1, 2] if key == "seed" else [*losses] for key in keys}
    sweep = play(control, lambda point: losses[point["params.x"]][point["seed"]], space, early_stop="asha")
    steps = {x: [each["step"] for each in sweep["members"] if each["values"]["params.x"] == x] for x in losses}
    assert (steps["steady"], steps["poor"], sweep["state"]) == ([16] * 3, [1] * 3, "finished")
    assert (winner(sweep)["params.x"], sweep["best_score"]) == ("steady", pytest.approx(0.4))


def test_early_stopping_spares_seeds_that_are_all_there_is(control):  # noqa: F811
    sweep = play(control, lambda point: 1 + point["seed"], {"seed": [0, 1, 2]}, "echo {seed}", early_stop="asha")
    assert ([member["step"] for member in sweep["members"]], sweep["best_score"]) == ([16] * 3, 2)


def test_a_search_gives_each_setting_every_seed(control):  # noqa: F811
    space = {"params.x": {"min": 0.0, "max": 1.0}, "seed": [5, 6]}
    sweep = play(control, lambda point: point["params.x"] + point["seed"], space, method="tpe", runs=13)
    assert [each["runs"] for each in sweep["ranking"]] == [2] * 6 + [1]
    assert sweep["best_score"] == pytest.approx(winner(sweep)["params.x"] + 5.5)


def test_seeds_and_folds_are_told_from_settings():
    seeds = {"seed": 1, "params.trainer.random_seed": "2", "data.fold": 3, "env.SEED": "4", "params.k": 5}
    settings = {"params.fixed_seed": True, "params.seed_length": 8, "params.n_fold": 5, "data.folds": 5, "params.s": 1}
    assert repeat_keys(seeds | settings, "run --fold '{k}' --speed {s}") == list(seeds)
    typed = "run --seed 12 +a.seed=3 --seed-length 4 --lr 1 seed 5 --seed 1.5"
    assert without_seeds(typed) == typed.replace("12", "{seed}").replace("=3", "={seed}")
