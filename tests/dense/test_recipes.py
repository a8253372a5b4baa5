"""The automatic choices."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from stoker.datasets.dense.framing import Framing
from stoker.models.dense.symmetry import symmetries


@pytest.mark.parametrize("shape", [(1, 1), (63, 200), (777, 1030)])
@pytest.mark.parametrize("scale", [0.2, 0.5, 1.7])
def test_each_pixel_belongs_to_one_tile_with_context_around_it(shape, scale):
    framing = Framing(scale, (64, 96), 12)
    owners = np.zeros(scaled := framing.scaled(shape), int)
    for tile in framing.tiles(np.zeros((*shape, 1), np.uint8)):
        owners[tile.start[0] : tile.end[0], tile.start[1] : tile.end[1]] += 1
        for axis, side in enumerate(framing.tile):
            assert tile.start[axis] == 0 or tile.start[axis] - tile.origin[axis] >= 11
            assert tile.end[axis] == scaled[axis] or tile.origin[axis] + side - tile.end[axis] >= 11
    assert (owners == 1).all()


def test_photos_are_fitted_and_a_far_larger_image_is_a_scan():
    framing = Framing(0.5, (192, 192), 48, side=192, longest_photo=1536)
    assert [framing.scaled(shape) for shape in [(96, 48), (768, 1536), (8000, 4000)]] == [
        (192, 96),
        (96, 192),
        (4000, 2000),
    ]


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [("plain", {"flip": "both", "turns": True}), ("slopes", {"flip": "vertical"}), ("sky", {"flip": "horizontal"})],
)
def test_a_mirror_is_left_out_where_a_direction_or_a_place_is_the_answer(kind, wanted):
    torch.manual_seed(0)
    crops, regions = torch.rand(16, 1, 32, 32) / 10, torch.zeros(16, 2, 32, 32, dtype=torch.bool)
    for number, (top, left) in enumerate(torch.randint(24, (16, 2)).tolist()):
        label = number % 2
        top = 24 * label if kind == "sky" else top
        look = torch.linspace(-1, 1, 8) * (2 * label - 1) if kind == "slopes" else 1 + label
        crops[number, 0, top : top + 8, left : left + 8] += look
        regions[number, label, top + 1 : top + 7, left + 1 : left + 7] = True
    filters = torch.randn(16, 1, 3, 3)

    def features(images):
        return [functional.conv2d(images, filters, padding=1).relu()]

    assert symmetries(features, crops, regions, is_upright=False) == wanted
