import numpy as np
import pytest
import torch

from stoker.models.vision.augment import Augmenter
from stoker.spec.augment import AugmentSpec

SEEDS = torch.from_numpy(np.random.default_rng(0).integers(2**63, size=300))
IMAGE = torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0))


def augmenter(**changes):
    return Augmenter(AugmentSpec.parse(changes), torch.device("cpu"))


def changed(image=IMAGE, seeds=SEEDS, **changes):
    made = augmenter(**changes)
    return made.apply(image.expand(len(seeds), -1, -1, -1), made.draw(seeds, image.shape[-1]))


def distinct(images):
    return {image.numpy().tobytes() for image in images}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [IMAGE]),
        ({"flip": "horizontal"}, [IMAGE, IMAGE.flip(3)]),
        ({"flip": "vertical"}, [IMAGE, IMAGE.flip(2)]),
        ({"flip": "both"}, [IMAGE, IMAGE.flip(2), IMAGE.flip(3), IMAGE.flip(2, 3)]),
        ({"turns": True}, [IMAGE.rot90(turns, (2, 3)) for turns in range(4)]),
        (
            {"shift": 1},
            [
                torch.nn.functional.pad(IMAGE, [1] * 4, "replicate")[..., y : y + 9, x : x + 9]
                for x in range(3)
                for y in range(3)
            ],
        ),
    ],
)
def test_flips_turns_and_shifts_give_exactly_their_images(changes, expected):
    assert distinct(changed(**changes)) == distinct(expected)


def test_an_image_depends_only_on_its_own_seed():
    changes = {"flip": "both", "turns": True, "rotate": 30, "shift": 2, "crop": 0.3, "color": 0.4, "noise": 0.1}
    together = changed(**changes)
    torch.testing.assert_close(changed(seeds=SEEDS[7:9], **changes), together[7:9])
    assert len(distinct(together)) == len(SEEDS)
    assert together.min() >= 0 and together.max() <= 1


def ramps(size=64):
    """Each pixel holds its own column and row, so a changed image tells where it came from."""
    rows, columns = (torch.from_numpy(np.indices((size, size))) + 0.5) / size
    return torch.stack([columns, rows]).float()[None]


def test_a_crop_stays_inside_and_keeps_its_share():
    images = changed(ramps(), crop=0.25)
    width, height = (images.amax((2, 3)) - images.amin((2, 3))).T * 64 / 63
    assert 0.24 < (width * height).min() < 0.28 and 0.95 < (width * height).max() <= 1.001
    assert (images[:, 0, 0, 1:] > images[:, 0, 0, :-1]).all()


def test_rotation_goes_both_ways_up_to_its_limit():
    images = changed(ramps(), rotate=20)
    along = images[:, :, 32, 40] - images[:, :, 32, 24]
    degrees = torch.atan2(along[:, 1], along[:, 0]).rad2deg()
    assert -20.01 < degrees.min() < -19 and 19 < degrees.max() < 20.01


def test_noise_and_brightness_have_the_strength_asked_for():
    grey = torch.full((1, 1, 16, 16), 0.5)
    assert changed(grey, noise=0.05).std() == pytest.approx(0.05, rel=0.02)
    shades = changed(grey, color=0.2)
    assert (shades.min(), shades.max()) == pytest.approx((0.4, 0.6), abs=0.005)


def test_mixup_blends_each_image_with_the_one_before_by_its_share():
    images = torch.arange(300.0).view(-1, 1, 1, 1)
    changes = augmenter(mixup=1).draw(SEEDS, images.shape[-1])
    mixed, shares = augmenter(mixup=1).apply(images, changes), changes.shares
    torch.testing.assert_close(mixed.flatten()[1:], images.flatten()[1:] - (1 - shares[1:]))
    assert shares.mean() == pytest.approx(0.75, abs=0.03)


def test_shrinking_keeps_all_of_the_picture():
    framed = torch.nn.functional.pad(torch.ones(1, 1, 38, 38), [1] * 4)
    images = changed(framed, shrink=0.3)
    areas = images.sum((1, 2, 3)) / framed.sum()
    assert 0.48 < areas.min() < 0.52 and 0.97 < areas.max() < 1.001
    assert images[..., [0, -1], :].max() < 0.3 and images[..., [0, -1]].max() < 0.3
    assert len(distinct(images)) == len(images)
