import csv
from statistics import mean, stdev

import pytest

from stoker.runtime.errors import StokerError
from tests.vision.studio import write_shapes


def test_folds_are_one_sweep_with_mean_spread_and_every_held_out_answer(shared_lab):
    lab, client = shared_lab, shared_lab.client
    folder = write_shapes(lab.work / "shapes")
    client.data_add(folder)
    assert " ± " in lab.cli("train", "shapes", "data.folds=2", "steps=6", "name=cv").stdout
    sweep, answers = lab.json("show", "cv"), client.held_out("cv")
    assert len(client.data_ls()) == 1
    assert sorted(each["path"] for each in answers) == sorted(str(f.relative_to(folder)) for f in folder.glob("*/*"))
    assert all(each["truth"] == each["path"].split("/")[0] for each in answers)

    shares = [mean(each["label"] == each["truth"] for each in answers if each["fold"] == fold) for fold in (1, 2)]
    (result,) = sweep["cross_validation"]
    accuracy = result["metrics"]["accuracy"]
    assert result["images"] == [30, 30] and "auc" in result["metrics"]
    assert [accuracy["mean"], accuracy["std"], *accuracy["values"]] == pytest.approx(
        [mean(shares), stdev(shares), *shares]
    )

    whole = client.evaluate("cv")
    assert (whole["images"], whole["accuracy"]) == (60, pytest.approx(mean(shares))) and "confusion" not in whole
    assert "Over 2 folds, accuracy is" in lab.cli("evaluate", "cv").stdout
    assert f"of run {sweep['best']} alone" in client.evaluate("cv@last")["warnings"][-1]
    (row,) = client.table("cv")
    assert row["metrics"]["test/accuracy"] == pytest.approx({"mean": mean(shares), "std": stdev(shares)})

    evaluation = client.evaluate(result["runs"][1])
    assert (evaluation["images"], evaluation["accuracy"]) == (30, pytest.approx(shares[1]))
    gallery = client.call("GET", f"/datasets/{evaluation['dataset']}/test/images")["images"]
    assert {each["path"] for each in gallery} == {each["path"] for each in answers if each["fold"] == 2}

    lab.cli("held-out", "cv", "-o", "answers.csv")
    rows = list(csv.DictReader((lab.work / "answers.csv").read_text().splitlines()))
    assert [(row["path"], row["label"]) for row in rows] == [(each["path"], each["label"]) for each in answers]
    assert answers[0]["path"] in lab.cli("held-out", "cv").stdout


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["data.folds=1"], "data.folds"),
        (["data.folds=3,5"], "takes one number"),
        (["data.fold=2"], "needs data.folds"),
        (["data.folds=3", "data.test=0.2"], "no effect with folds"),
        (["data.folds=3", "epochs=1,2", "search.early_stop=asha"], "without asha"),
    ],
)
def test_what_is_no_cross_validation_is_refused(shared_lab, typed, message):
    with pytest.raises(StokerError, match=message):
        shared_lab.client.train(shared_lab.images("tones"), typed=typed)
