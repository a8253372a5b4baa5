"""Which settings are said to matter, and the order of a sweep's runs."""

import math

import numpy as np
import pytest

from stoker.cli.sweeps import print_sweep
from stoker.policy.search import Try, importance
from stoker.server.sweeps.views import sweep_detail
from stoker.spec.search import SearchSpec, combinations
from stoker.store.ranking import members_of
from tests.control.test_ticks import control, new_sweep  # noqa: F401

RANGES = SearchSpec.parse({"space": {key: {"min": 0.0, "max": 1.0} for key in "abc"}, "method": "random"})


def shares_of(function, runs, seed):
    random = np.random.default_rng(seed)
    points = [dict(zip("abc", random.random(3), strict=True)) for _ in range(runs)]
    return importance(RANGES, [Try(point, "complete", function(**point, noise=random.normal())) for point in points])


def test_shares_are_those_of_a_known_function():
    # The variances of 2a and of b are as 4 to 1.
    shares = shares_of(lambda a, b, c, noise: 2 * a + b + noise / 20, 400, 0)
    assert shares == pytest.approx({"a": 0.8, "b": 0.2, "c": 0}, abs=0.04) and shares["c"] == 0


@pytest.mark.parametrize("function", [lambda a, **_: abs(a - 0.4), lambda a, noise, **_: math.exp(20 * a + noise)])
def test_twenty_runs_find_the_one_setting_that_matters(function):
    found = [shares_of(function, 20, seed) for seed in range(50)]
    assert found.count({"a": 1, "b": 0, "c": 0}) >= 47


@pytest.mark.parametrize("runs", [2, 4, 6, 12, 40])
def test_pure_noise_is_seldom_put_down_to_a_setting(runs):
    assert sum(bool(shares_of(lambda noise, **_: noise, runs, seed)) for seed in range(200)) <= 6
    assert shares_of(lambda **_: 1.0, runs, 0) == {}


@pytest.mark.parametrize("rates", [[1, 0.1, 0.01], [1, 1e-4, 0.1, 1e-3, 0.01]])
def test_a_grid_names_neither_an_idle_setting_nor_one_that_hardly_matters(rates):
    search = SearchSpec.parse({"space": {"idle": ["x", "y"], "slight": [0, 1], "rate": rates, "fixed": [1]}})
    cost = lambda rate, slight, **_: (math.log10(rate) + 1) ** 2 + slight / 1000  # noqa: E731
    shares = importance(search, [Try(point, "complete", cost(**point)) for point in combinations(search.space)])
    assert shares == {"rate": 1, "idle": 0, "slight": 0, "fixed": 0} and next(iter(shares)) == "rate"


def test_a_failed_run_ranks_last_whatever_it_scored(control, capsys):  # noqa: F811
    sweep = new_sweep(control, [1, 2, 3, 4], at_once=4)
    endings = [("failed", 0.0), ("cancelled", None), ("finished", 9.0), ("finished", 5.0)]
    with control.edit() as edit:
        for (member, run), (state, cost) in zip(members_of(edit.session, sweep.id), endings, strict=True):
            run.state, member.cost = state, cost
    with control.database() as session:
        detail = sweep_detail(control, session, sweep)
    assert [member["rank"] for member in detail["members"]] == [4, 3, 2, 1]
    assert (detail["best"], detail["best_score"]) == (detail["runs"][3], 5)
    print_sweep(detail)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-4:]] == detail["runs"][::-1]
