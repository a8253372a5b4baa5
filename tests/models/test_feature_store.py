import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from stoker.models import feature_store
from stoker.models.feature_store import FeatureStore
from stoker.runtime.errors import StokerError


def numbers(rows):
    return torch.arange(10.0 * rows).view(rows, 10)


class Counting:
    def __init__(self, folder):
        self.store, self.computed = FeatureStore(folder, lambda: None), []

    def get(self, key, rows=100):
        found = self.store.get(key, (rows, 10), lambda out: self.computed.append(key) or out.copy_(numbers(rows)))
        assert torch.equal(found, numbers(rows))
        return found


def is_mapped(tensor, folder):
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]
    return any(int(line.partition("-")[0], 16) == tensor.data_ptr() for line in lines)


def test_the_store_stays_within_its_limit_and_distrusts_a_damaged_file(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_store, "MOST_BYTES", 10_000)
    store = Counting(tmp_path)
    for key in "abab":
        store.get(key)
    store.get("large", 500)
    assert store.computed == ["a", "b", "large"] and len(list(tmp_path.iterdir())) == 2
    store.get("c")
    assert len(list(tmp_path.iterdir())) == 2
    for damage in (lambda content: b"!" + content[1:], lambda content: content[:-1], lambda content: b""):
        for file in tmp_path.iterdir():
            file.write_bytes(damage(file.read_bytes()))
        store.computed.clear()
        store.get("c"), store.get("c")
        assert store.computed == ["c"]


def test_many_features_are_mapped_whether_or_not_they_are_kept_and_outlive_their_file(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_store, "MOST_BYTES", 10_000)
    monkeypatch.setattr(feature_store, "_MOST_IN_MEMORY", 100)
    store = Counting(tmp_path)
    new, kept, too_many = store.get("a"), store.get("a"), store.get("b", 500)
    rows = np.array([599, 3, 100, 99])
    picked = store.store.picked([kept, too_many], rows)
    (file,) = tmp_path.iterdir()
    file.unlink()
    assert store.computed == ["a", "b"] and all(is_mapped(each, tmp_path) for each in (new, kept, too_many, picked))
    assert torch.equal(picked, torch.cat([kept, too_many])[rows])


def test_without_a_disk_features_are_held_in_memory_and_without_that_the_error_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_store, "_MOST_IN_MEMORY", 100)
    (tmp_path / "file").touch()
    store = Counting(tmp_path / "file/features")
    store.get("a")
    with pytest.raises(StokerError, match="fit neither into memory"):
        store.get("b", 10**13)


def test_runs_that_start_together_compute_once_and_one_that_fails_leaves_the_work_to_the_next(tmp_path):
    others_wait, tries = threading.Event(), []

    def fill(out):
        tries.append(others_wait.wait(60))
        if len(tries) == 1:
            raise KeyError
        out.copy_(numbers(3))

    with ThreadPoolExecutor(3) as runs:
        asked = [runs.submit(FeatureStore(tmp_path, others_wait.set).get, "a", (3, 10), fill) for _ in range(3)]
    assert tries == [True, True]
    assert [torch.equal(each.result(), numbers(3)) for each in asked if not each.exception()] == [True, True]
