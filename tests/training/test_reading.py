"""The short cuts in reading a batch give what seeding every sample would."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, TensorDataset, default_collate

import stoker
from stoker.training.reader import Reader
from stoker.training.seeds import seed_cpu
from tests.training.helpers import Line


def forked_draw():
    with torch.random.fork_rng(devices=[]):
        return torch.rand(()).item()


DRAWS = {"torch": lambda: torch.rand(()).item(), "random": random.random, "numpy": np.random.randn}
DRAWS |= {"seed": torch.initial_seed, "forked": forked_draw, "generator": torch.default_generator.initial_seed}
MICRO_BATCHES = [list(range(start, start + 4)) for start in range(0, 20, 4)]


class Drawing:
    def __init__(self, draw, at):
        self.draw, self.at, self.reads = draw, at, 0

    def __getitem__(self, index):
        self.reads += 1
        return self.draw() if index in self.at else 0.0


def seeded_one_by_one(dataset, indices, collate):
    samples = []
    for index in indices:
        seed_cpu(100 + index)
        samples.append(dataset[index])
    return collate(samples)


def read_all(dataset, collate):
    reader = Reader(dataset, collate)
    return [reader.read(indices, [100 + index for index in indices]) for indices in MICRO_BATCHES]


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("at", [range(20), [1, 9], [8], [11, 17]])
def test_a_draw_has_its_samples_seed_however_rare_it_is(draw, at):
    dataset = Drawing(draw, at)
    assert read_all(dataset, list) == [seeded_one_by_one(dataset, indices, list) for indices in MICRO_BATCHES]


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_collate_draws_from_the_last_samples_seed(draw):
    def collate(samples):
        return samples, draw()

    dataset = Drawing(draw, at=[])
    assert read_all(dataset, collate) == [seeded_one_by_one(dataset, indices, collate) for indices in MICRO_BATCHES]


@pytest.mark.parametrize(("at", "reads"), [([], 20), (range(20), 20), ([9, 17], 24)])
def test_only_a_first_unexpected_draw_has_its_micro_batch_read_twice(at, reads):
    read_all(dataset := Drawing(random.random, at), None)
    assert dataset.reads == reads


class Doubling(TensorDataset):
    def __getitem__(self, index):
        return [2 * each for each in super().__getitem__(index)]


@pytest.mark.parametrize("kind", [TensorDataset, Doubling])
def test_tensors_are_batched_as_pytorch_would(kind):
    whole = kind(torch.rand(30, 2, 3), torch.arange(30))
    for dataset in (whole, Subset(Subset(whole, torch.randperm(30)), range(5, 25))):
        expected = [default_collate([dataset[index] for index in indices]) for indices in MICRO_BATCHES]
        torch.testing.assert_close(read_all(dataset, None), expected, rtol=0, atol=0)


def test_a_collate_that_is_set_on_the_trial_gets_the_samples():
    sizes = []

    class Assigned(Line):
        def __init__(self):
            self.collate = lambda samples: sizes.append(len(samples)) or default_collate(samples)

    stoker.fit(Assigned, epochs=1, batch_size=6, validate_every="never")
    assert sizes == [6, 4]
