import pandas
import pytest

from tests.web.filling import add_runs


def test_rows_points_and_tables_make_frames_that_agree(lab):
    runs = [
        {
            "id": f"r{rate}{seed}",
            "spec": {"seed": seed, "params": {"rate": rate}},
            "curves": {"step": [9.0, rate * seed]},
        }
        for rate in (1, 2)
        for seed in (1, 2, 4)
    ]
    add_runs(lab.home, runs)
    expected = pandas.DataFrame(lab.client.rows()).groupby("params.rate")["metrics.step"].agg(["mean", "std"])
    table = pandas.json_normalize(lab.client.table())
    assert table[["metrics.step.mean", "metrics.step.std"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert pandas.DataFrame(lab.client.points("r24")).set_index("step")["value"].to_dict() == {1: 9, 2: 8}
