"""Tables and histograms, as their records hold them."""

import math

import numpy as np
import pytest
import torch

from stoker.runtime.errors import StokerError
from stoker.runtime.media import encode_histogram, encode_table, rebinned


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ([{"text": "a", "score": 0.5}, {"score": math.nan}], None),
        ([{"text": "a", "score": np.float32(0.5), "id": 1}, {"score": math.nan}], ["text", "score"]),
        ({"text": ["a", None], "score": torch.tensor([0.5, math.nan])}, None),
        ((row for row in [("a", 0.5), (None, math.nan)]), ("text", "score")),
    ],
)
def test_every_shape_of_table_gives_the_same_record(table, columns):
    rows = [["a", 0.5], [None, "nan"]]
    assert encode_table(table, columns) == {"columns": ["text", "score"], "rows": rows, "total": 2}


def test_a_large_table_is_cut_and_says_so():
    long, wide = encode_table(np.zeros((5000, 2))), encode_table([["x" * 9999] * 100] * 50)
    assert (len(long["rows"]), long["total"], len(wide["rows"]), wide["total"]) == (1000, 5000, 5, 50)


@pytest.mark.parametrize("table", ["text", 3, [[1, 2], [3]], {"a": 1}, {"a": [1], "b": []}, [1, 2], [[0] * 101]])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(StokerError):
        encode_table(table)


@pytest.mark.parametrize("kind", [list, np.array, lambda values: torch.tensor(values, requires_grad=True)[None]])
def test_a_histogram_counts_as_numpy_does(kind):
    values = np.random.default_rng(0).normal(size=1000).astype("f4").tolist()
    counts, edges = np.histogram(values, 10)
    found = encode_histogram(kind([*values, math.nan, math.inf]), 10)
    assert found == {"edges": pytest.approx(edges.tolist()), "counts": counts.tolist()}


def test_histograms_of_few_values():
    assert encode_histogram(torch.ones(3, dtype=torch.bfloat16)) == {"edges": [1, 1], "counts": [3]}
    assert encode_histogram([]) == encode_histogram(np.array([math.nan])) == {"edges": [], "counts": []}
    with pytest.raises(StokerError, match="Log numbers"):
        encode_histogram(["a"])


def test_unequal_bins_are_made_equal():
    found = rebinned([0, 1, 4], [160, 48])
    assert found["edges"] == pytest.approx(np.linspace(0, 4, 65).tolist())
    assert found["counts"] == [10] * 16 + [1] * 48
