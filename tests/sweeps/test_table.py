"""The table for a paper: who shares a row, what counts, and how it is written."""

import csv
import io
import json
import math
from statistics import mean, stdev

import pytest

from stoker.runtime.errors import StokerError
from stoker.server.comparison import formats
from tests.web.filling import add_runs

SCRIPT = """
import stoker
with stoker.init() as run:
    rate, width = run.params["rate"], run.params["width"]
    for step, more in enumerate([9, 0, 1], 1):
        run.log({"val/loss": rate * width + run.seed + more, "train/loss": 1 / step}, step=step)
    assert (rate, width, run.seed) != (1, 20, 3)
"""


def filled(lab, project, runs):
    """Each run is its spec and its last values, and perhaps other columns."""
    rows = [
        {
            "id": f"{project}{place}",
            "project": project,
            "spec": {"seed": place, **spec},
            "summary": values,
            **dict(*more),
        }
        for place, (spec, values, *more) in enumerate(runs)
    ]
    add_runs(lab.home, rows)
    return project


def test_a_sweep_as_a_table_as_rows_and_as_points(shared_lab):
    lab, client = shared_lab, shared_lab.client
    space = {"params.rate": [1], "params.width": [20, 10], "seed": [1, 3]}
    lab.ends(sweep := lab.script(SCRIPT, search={"space": space}, resources={"cpus": 1}, name="widths"))
    assert lab.json("table", sweep, "--metric", "val/loss") == [
        {"settings": {"params.width": 10}, "runs": 2, "metrics": {"val/loss": {"mean": 13, "std": math.sqrt(2)}}},
        {
            "settings": {"params.width": 20},
            "runs": 1,
            "metrics": {"val/loss": {"mean": 22, "std": None}},
            "left_out": {"failed": 1},
        },
    ]
    spelled = client.table(sweep, metrics="val_loss", value="min:eval_loss")
    assert spelled[1]["metrics"] == {"val/loss": {"mean": 21, "std": None}}
    printed = lab.cli("table", "widths", "--by", "rate", "--value", "best")
    assert printed.stdout.splitlines() == [
        "| rate | runs |   val/loss |      train/loss | left out |",
        "| ---- | ---: | ---------: | --------------: | -------- |",
        "| 1    |    3 | 15.0 ± 5.3 | 0.5000 ± 0.0000 | 1 failed |",
    ]
    assert "at the step where val/loss was lowest, over params.width, seed" in printed.stderr

    rows = client.rows(sweep)
    assert [(row["params.width"], row["seed"], row["val/loss"], row["left_out"]) for row in rows] == [
        *((20, 1, 22, None), (20, 3, 24, "failed"), (10, 1, 12, None), (10, 3, 14, None))
    ]
    points = client.points(sweep, ["val/loss"])
    lab.cli("metrics", sweep, "val/loss", "--csv", "points.csv", "--tensorboard", "events")
    assert list(csv.DictReader((lab.work / "points.csv").read_text().splitlines())) == [
        {key: str(value) for key, value in point.items()} for point in points
    ]
    assert len(points) == 12 and len(list((lab.work / "events").iterdir())) == 4
    assert client.metrics(sweep)[rows[2]["id"]]["val/loss"]["value"] == [20, 11, 12]
    assert client.metrics(sweep) == {row["id"]: client.metrics(row["id"]) for row in rows}
    assert "params.width=10 seed=3" in lab.cli("metrics", sweep).stdout

    again = lab.script(SCRIPT, params={"rate": 1, "width": 10}, seed=5, name="one more", priority=-1)
    lab.ends(again)
    assert [(row["settings"], row["runs"]) for row in client.table(sweep, "one more")] == [
        ({"params.width": 10}, 3),
        ({"params.width": 20}, 1),
    ]


def test_code_that_was_edited_gets_its_own_row_and_a_commands_trainings_come_with_it(shared_lab):
    lab = shared_lab
    script = """
        import stoker
        from nets import (
            small,
        )
        for fold in (1, 2):
            with stoker.init(params={"fold": fold}) as run:
                run.log({"score": small.SCORE + fold})
    """
    runs = []
    for file, text in [("nets/small.py", "SCORE = 1"), ("plots.py", "import nets"), ("nets/small.py", "SCORE = 10")]:
        lab.write(file, text)
        runs.append(lab.script(script, resources={"cpus": 1}))
    for run in runs:
        lab.ends(lab.until(run, lambda each: each["children"] and each["state"] == "finished")["children"][0])
    found = {(*row["settings"], row["runs"], row["metrics"]["score"]["mean"]) for row in lab.client.table(runs)}
    assert found == {("code", 4, 2.5), ("code", 2, 11.5)}


def test_only_finite_values_of_runs_that_finished_count_and_the_rest_is_told(shared_lab):
    good = [0.5, 0.7, 0.9]
    runs = [({}, {"a": each, "b": 1.0}) for each in good]
    runs += [({}, {"a": math.nan, "b": 1.0, "c": math.inf}), ({}, {"b": 1.0})]
    runs += [({}, {"a": 9.0}, more) for more in ({"state": "paused"}, {"state": "cancelled"}, {"stopped_early": True})]
    table = shared_lab.client.whole_table(filled(shared_lab, "counts", runs))
    (group,) = table["groups"]
    assert group["row"]["metrics"] == {
        "a": pytest.approx({"mean": mean(good), "std": stdev(good), "runs": 3}),
        "b": {"mean": 1, "std": 0},
        "c": {"mean": None, "std": None, "runs": 0},
    }
    assert group["cells"] == [
        "5",
        "0.700 ± 0.200 (n=3)",
        "1 ± 0",
        "\N{EN DASH} (n=0)",
        "1 paused, 1 cancelled, 1 stopped early",
    ]
    assert "no finite a, c" in table["notes"][2]


def test_runs_that_differ_in_a_setting_share_a_row_only_when_asked(shared_lab):
    sgd, adam = {"optimizer": {"name": "sgd", "momentum": 0.9}}, {"optimizer": {"name": "adam", "betas": [0.9, 0.99]}}
    specs = [sgd | {"command": "go --seed 1"}, sgd | {"command": "go --seed 2", "loader_workers": 3}]
    specs += [adam | {"command": "go --seed 1"}, adam | {"command": "go --seed 1", "ema": 0.9}]
    client, project = shared_lab.client, filled(shared_lab, "differ", [(spec, {"a": 1.0}) for spec in specs])
    assert [(*row["settings"].items(), row["runs"]) for row in client.table(project=project)] == [
        (("optimizer.name", "adam"), ("ema", None), 1),
        (("optimizer.name", "adam"), ("ema", 0.9), 1),
        (("optimizer.name", "sgd"), ("ema", None), 2),
    ]
    assert [row["runs"] for row in client.table(project, by="optimizer")] == [2, 2]
    first = client.whole_table(project, by=["ema", "optimizer"])["groups"][0]
    assert first["label"] == "optimizer=adam, ema=\N{EN DASH}"
    for wrong, message in [
        ({"by": "momentom"}, "mean 'momentum'"),
        ({"metrics": "b"}, "has 'b'"),
        ({"value": "best"}, "val/loss"),
    ]:
        with pytest.raises(StokerError, match=message):
            client.table(project, **wrong)
    with pytest.raises(StokerError, match="no run, sweep, project or tag"):
        client.table(project, "absent")


def test_where_a_command_writes_is_no_setting_and_a_shell_is_no_row(shared_lab):
    places = ["--output_dir out/1", "--out-dir='a b' hydra.run.dir=2", "--run_name=c", "--ckpt_dir d"]
    runs = [({"command": f"go {place} --seed {seed}"}, {"a": 1.0}) for seed, place in enumerate(places)]
    project = filled(shared_lab, "places", [*runs, ({"command": "bash"}, {}, {"shell": True})])
    found = [(row["settings"]["command"], row["runs"]) for row in shared_lab.client.table(project)]
    assert found == [("go --ckpt_dir d --seed {seed}", 1), ("go --seed {seed}", 3)]


def test_an_edit_between_two_settings_is_told(shared_lab):
    runs = [({"params": {"lr": lr}}, {}, {"program": code}) for lr, code in [(1, "old"), (2, "new"), (3, "new")]]
    project = filled(shared_lab, "edited", runs)
    for terms, is_told in [("", True), ("params.lr>1", False)]:
        notes = shared_lab.client.whole_table(project, filter=terms)["notes"]
        assert ("differ in their code" in notes[-1]) == is_told


def test_a_run_that_was_made_twice_is_told(shared_lab):
    project = filled(shared_lab, "twice", [({"seed": 1, "command": "go \udcff"}, {"a": 1.0}, {"tags": ["again"]})] * 2)
    assert shared_lab.client.table("again", by="command")[0]["settings"] == {"command": "go ?"}
    assert "seed of another: 1" in shared_lab.client.whole_table("again", project)["notes"][-1]


def test_variables_tell_rows_apart_without_being_shown_or_guessed(shared_lab):
    guesser = shared_lab.account("guesser")
    runs = [
        ({"env": {"KEY": key}}, {"a": 1.0}, {"user": user})
        for user, key in [("ann", "one"), ("ann", "two"), ("guesser", "two")]
    ]
    project = filled(shared_lab, "hidden", runs)
    for by in (None, "env.KEY"):
        assert [row["runs"] for row in guesser.table(project, by=by)] == [1, 1, 1]
    assert '"one"' not in json.dumps([guesser.whole_table(project), guesser.rows(project)])


def test_names_stay_text():
    names = ["=1+1", "a|b\n*c* <i> weight_decay", r"[50%] \input{x} & $_^~# --flag", -1]
    rows = [{"settings": {"@key": name}, "runs": 1, "metrics": {"-m_": {"mean": -0.5, "std": None}}} for name in names]
    markdown, table, latex = (formats.written(each, ["@key"], ["-m_"], rows) for each in ("md", "csv", "latex"))
    assert r"| a\|b \*c\* \<i\> weight_decay " in markdown and r"-m\_ |" in markdown
    head, first, *_, last = csv.reader(io.StringIO(table))
    assert (head, first[0], last) == (["'@key", "runs", "'-m_ mean", "'-m_ std"], "'=1+1", ["-1", "1", "-0.5", ""])
    escaped = r"{[}50\%] \textbackslash{}input\{x\} \& \$\_\textasciicircum{}\textasciitilde{}\# -{}-flag & "
    assert escaped in latex and r"$-0.5000$ \\" in latex
    assert r"$\beta$-VAE $\lambda$$\leq$$\Delta$" in formats.written("latex", ["β-VAE λ≤Δ"], [], [])


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        ([(0.91234, 0.0123), (0.8, 0.0042)], ["0.9123 ± 0.0123", "0.8000 ± 0.0042"]),
        ([(0.912345, None), (12345678.9, None)], ["0.9123", "12345679"]),
        ([(2.31, 1e-9)], ["2.3100 ± 1e-09"]),
        ([(3e-7, 1e-8), (1e30, math.inf), (0.0, 0.0)], ["3.00e-07 ± 1.00e-08", "1.00e+30 ± inf", "0 ± 0"]),
    ],
)
def test_digits_follow_the_spread(column, texts):
    assert formats.figures([{"mean": each, "std": std} for each, std in column]) == texts


def test_a_band_is_the_mean_and_spread_as_far_as_all_runs_go(shared_lab):
    curves = [[1.0, 2, math.nan, 4, 5], [3.0, 6, 5, 8], []]
    add_runs(
        shared_lab.home, [{"id": f"band{at}", "curves": {"a": each} if each else {}} for at, each in enumerate(curves)]
    )
    ask = lambda **query: shared_lab.client.call("GET", "/bands", params={"name": "a", **query})  # noqa: E731
    both, one, none = ask(group=["band0,band1,band2", "band1", "band2"])
    root = math.sqrt(2)
    assert both == {
        "runs": 2,
        "x": [1, 2, 3, 4],
        "mean": [2, 4, "NaN", 6],
        "std": [root, 2 * root, "NaN", 2 * root],
        "is_cut": True,
    }
    assert (one["mean"], one["std"], none["runs"]) == (curves[1], None, 0)

    add_runs(shared_lab.home, [{"id": f"long{at}", "curves": {"a": range(at, 1000 + at)}} for at in (0, 2)])
    (thinned,) = ask(group="long0,long2", points=10, start=102, end=199)
    assert thinned["x"] == thinned["mean"] == [105.5 + 10 * place for place in range(10)]
    assert thinned["std"] == pytest.approx([root] * 10)
