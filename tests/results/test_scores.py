"""Figures, curves and warnings, from outputs that the tests make up."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import Ridge

from stoker.models import label_errors, left_out
from stoker.models.curves import Ranking
from stoker.models.temperature import fit_temperature
from stoker.models.verdict import with_verdict
from stoker.tasks.classification.scores import Tally


def report_of(logits, truths, **options):
    tally = Tally([f"c{n}" for n in range(logits.shape[1])], **options)
    tally.add(torch.tensor(logits), np.array(truths))
    return tally.report([f"{n}.png" for n in range(len(truths))])


def noisy(classes, count, skill, seed=0):
    rng = np.random.default_rng(seed)
    truths = rng.choice(classes, count, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    return rng.normal(size=(count, classes)) + skill * np.eye(classes)[truths], truths


@pytest.mark.parametrize("decimals", [1, 9], ids=["with ties", "without"])
def test_curves_agree_with_scikit_learn(decimals):
    rng = np.random.default_rng(0)
    truths = rng.random(300) < 0.3
    chances = (rng.random(300) * 0.7 + 0.3 * truths).round(decimals)
    ranking = Ranking(chances, truths)
    assert ranking.auc == pytest.approx(metrics.roc_auc_score(truths, chances))
    assert ranking.average_precision == pytest.approx(metrics.average_precision_score(truths, chances))
    np.testing.assert_allclose(ranking.roc(), metrics.roc_curve(truths, chances, drop_intermediate=False)[:2])
    precision, recall, _ = metrics.precision_recall_curve(truths, chances)
    np.testing.assert_allclose(ranking.precision_recall(), (recall[::-1], precision[::-1]))


@pytest.mark.parametrize("classes", [2, 5])
def test_auc_f1_and_thresholds_agree_with_scikit_learn(classes):
    logits, truths = noisy(classes, 400, 1)
    report = report_of(logits, truths, temperature=2, threshold=0.345)
    chances = torch.tensor(logits / 2).softmax(1).numpy()
    wanted = metrics.roc_auc_score(truths, chances[:, 1] if classes == 2 else chances, multi_class="ovr")
    assert report["auc"] == pytest.approx(wanted)
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(truths, logits.argmax(1), average="macro"))
    called, each = chances[:, 1] >= 0.345, report["per_class"]["c1"]
    assert each["sensitivity"] == metrics.recall_score(truths == 1, called)
    assert each["specificity"] == metrics.recall_score(truths != 1, ~called)
    row = next(block for block in report["blocks"] if block["kind"] == "thresholds")["rows"][1]
    assert row["called_by_percent"][20] == [
        ((chances[:, 1] >= 0.2) & side).sum() for side in (truths == 1, truths != 1)
    ]


def test_a_class_that_does_not_occur_has_no_auc():
    logits, truths = noisy(3, 60, 1)
    report = report_of(logits[truths < 2], truths[truths < 2])
    assert report["per_class"]["c2"]["auc"] is None and report["auc"] > 0.6
    assert report_of(logits[truths == 0], truths[truths == 0])["auc"] is None


@pytest.mark.parametrize("true", [0.3, 1, 4])
def test_the_temperature_is_found(true):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4000, 4, generator=generator)
    truths = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    assert (found := fit_temperature(logits * true, truths)) == pytest.approx(true, rel=0.07)
    assert report_of((logits * true).numpy(), truths.numpy(), temperature=found)["calibration_error"] < 0.03


@pytest.mark.parametrize("count", [1, 6, 600])
def test_a_validation_without_mistakes_proves_neither_certainty_nor_doubt(count):
    truths = torch.arange(count) % 2
    logits = torch.eye(2)[truths]
    confidence = float((logits[0] / fit_temperature(logits, truths)).softmax(0)[0])
    assert logits[0].softmax(0)[0] - 1e-4 <= confidence <= max(0.74, 1 - 0.4 / count)
    assert fit_temperature(20 * logits, truths) == pytest.approx(1, abs=1e-4)


def test_guessing_is_told_from_skill():
    def warns(*found):
        return any("no better than chance" in each for each in report_of(*found)["warnings"])

    assert sum(warns(*noisy(3, 60, 0, seed)) for seed in range(50)) >= 48
    assert not any(warns(*noisy(3, 60, 2, seed)) for seed in range(50))
    truths = np.arange(200) < 10
    # Always naming the large class scores 95%. Finding the rare one at the cost of accuracy scores 90%.
    lazy = report_of(np.eye(2)[np.zeros(200, int)], truths.astype(int))["warnings"]
    assert "no better than chance" in lazy[0] and "'c1' is never predicted" in lazy[1]
    assert not warns(np.eye(2)[(np.arange(200) < 30).astype(int)], truths.astype(int))


@pytest.mark.parametrize(("count", "warns", "advises"), [(12, True, False), (80, False, True), (500, False, False)])
def test_few_test_inputs_lead_to_folds(count, warns, advises):
    judged = with_verdict({**report_of(*noisy(3, count, 9)), "split": "test", "images": count}, "text")
    assert judged["verdict"].startswith(f"Accuracy is 100.0% on {count} test texts (95% interval")
    assert [("too few" in each and "data.folds" in each) for each in judged["warnings"]] == [True] * warns
    assert ("data.folds" in judged["verdict"]) == advises


@pytest.mark.parametrize("units", [np.arange(40), np.random.default_rng(0).integers(15, size=40)])
def test_ridge_answers_are_those_of_a_fit_without_the_inputs_unit(monkeypatch, units):
    monkeypatch.setattr(left_out, "_PENALTIES", [0.5])
    features, targets = np.random.default_rng(0).normal(size=(2, 40, 8)).astype(np.float32)
    found = left_out.ridge_answers(*map(torch.from_numpy, (features, targets, units))).numpy()
    for own in (units == unit for unit in set(units)):
        ridge = Ridge(0.5 * features.var(0).mean() * 40).fit(features[~own], targets[~own])
        np.testing.assert_allclose(found[own], ridge.predict(features[own]), atol=1e-4)


def test_changed_labels_are_found_although_the_features_could_hold_them_all():
    rng = np.random.default_rng(0)
    truths = np.arange(300) % 5
    features = rng.normal(size=(300, 400)) + rng.normal(size=(5, 400))[truths] / 2
    changed = rng.choice(300, 15, replace=False)
    labels = truths.copy()
    labels[changed] = (labels[changed] + rng.integers(1, 5, 15)) % 5
    first = label_errors.suspects(torch.tensor(features).float(), torch.tensor(labels), torch.arange(300), 5)[:15]
    assert {(each.place, each.answer) for each in first} == {(place, truths[place]) for place in changed}
