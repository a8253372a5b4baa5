import shutil
from collections import defaultdict
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.datasets.catalog import Catalog
from stoker.datasets.splits import assign_splits
from stoker.spec.data import DataSpec
from tests.datasets.samples import fill, noise, noted, splits_of, write


def test_splits_are_stratified_and_tiny_classes_work(source, imported):
    fill(source, {"big": 100, "one": 1, "three": 3, "two": 2})
    dataset = imported(source, val=0.2)
    assert dataset.counts == {
        "train": {"big": 70, "one": 1, "three": 1, "two": 1},
        "val": {"big": 20, "one": 0, "three": 1, "two": 1},
        "test": {"big": 10, "one": 0, "three": 1, "two": 0},
    }
    assert noted(dataset, "unbalanced: 'big' has 70 training images")


def test_the_draw_depends_on_the_seed_and_not_on_the_place(source, tmp_path, imported):
    fill(source, {"a": 30, "b": 30})
    first = splits_of(imported(source))
    assert splits_of(imported(shutil.copytree(source, tmp_path / "copy"))) == first
    assert splits_of(imported(source, seed=1)) != first
    assert set(splits_of(imported(source, val=0, test=0)).values()) == {"train"}


def test_adding_and_renaming_images_moves_none_to_another_split(source, imported):
    fill(source, {"a": 20, "b": 20})
    first = imported(source)
    before = splits_of(first)
    renamed = next(path for path, split in before.items() if split == "test" and path[0] == "a")
    (source / renamed).rename(source / "a/renamed.png")
    before["a/renamed.png"] = before.pop(renamed)
    fill(source, {"a": 40, "b": 40}, start=20)
    second = imported(source, previous=first)
    assert before.items() <= splits_of(second).items()
    assert [counts["a"] for counts in second.counts.values()] == [48, 6, 6]
    assert not before.items() <= splits_of(imported(source)).items()


def test_other_shares_draw_afresh_and_say_so(source, imported):
    fill(source, {"a": 20, "b": 20})
    second = imported(source, previous=imported(source), test=0.5)
    assert (second.counts["test"], second.decoded) == ({"a": 10, "b": 10}, 0)
    assert noted(second, "not the previous version's")


def test_copies_are_reported_and_stay_together(source, imported):
    for path in fill(source, {"a": 20, "b": 20}):
        write(source / path.replace(".png", "-copy.png"), noise(path))
    write(source / "b/mislabelled.png", noise("a/0.png"))
    dataset = imported(source)
    splits = splits_of(dataset)
    assert len(dataset.duplicates) == 40
    assert ["a/0-copy.png", "a/0.png", "b/mislabelled.png"] in dataset.duplicates
    assert all(len({splits[path] for path in copies}) == 1 for copies in dataset.duplicates)
    assert noted(dataset, "1 image in more than one class, such as 'a/0-copy.png' and 'b/mislabelled.png'")


def test_a_copy_across_given_splits_is_reported_and_kept(source, imported):
    fill(source, {"train/a": 2, "train/b": 2, "val/a": 1})
    write(source / "val/b/leak.png", noise("train/b/0.png"))
    dataset = imported(source)
    assert dataset.duplicates == [["train/b/0.png", "val/b/leak.png"]]
    assert dataset.counts["val"] == {"a": 1, "b": 1}
    assert noted(dataset, "1 image in more than one split")


def test_a_group_stays_on_one_side_even_with_blank_slices(source, imported):
    fill(source, {f"{label}/patient{number}": 2 for label in "ab" for number in range(10)})
    for number in range(10):
        write(source / f"a/patient{number}/black.png", noise(0) * 0)
    dataset = imported(source, group=r"patient(\d+)")
    assert len({(path.split("/")[1], split) for path, split in splits_of(dataset).items()}) == 10
    assert dataset.counts["test"] == dataset.counts["val"] == {"a": 3, "b": 2}


def test_groups_that_cannot_work_are_refused(source, refusal):
    fill(source, {"a/site1": 5, "b/site2": 5})
    assert "matches no path" in refusal(source, group="patient")
    assert "A class needs two groups or more" in refusal(source, group=r"site\d")


def test_least_and_most_images_a_class(source, imported):
    fill(source, {"train/big": 30, "train/fair": 8, "train/rare": 2, "test/big": 12, "test/rare": 1})
    first = imported(source, min_per_class=3, max_per_class=10)
    assert first.counts == {
        "train": {"big": 9, "fair": 7},
        "val": {"big": 1, "fair": 1},
        "test": {"big": 12, "fair": 0},
    }
    assert noted(first, "left out 'rare'") and noted(first, "left out 20 images")
    fill(source, {"train/big": 30}, start=30)
    assert splits_of(imported(source, previous=first, min_per_class=3, max_per_class=10)) == splits_of(first)


def test_a_version_of_held_out_images_alone_asks_for_another_seed(source, imported, refusal):
    fill(source, {"a": 10, "b": 10})
    first = imported(source)
    for path in first.split("train").paths:
        (source / path).unlink()
    assert "give another seed" in refusal(source, previous=first)
    assert imported(source, previous=first, seed=7).sizes["train"] == 2


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.none() | st.sampled_from("pqrstuvw"), st.integers(0, 40)), max_size=50
    ),
    st.sampled_from([0.05, 0.3, 0.9]),
)
def test_no_copy_or_group_straddles_a_split_and_every_class_is_trained(tmp_path_factory, images, share):
    with closing(Catalog(tmp_path_factory.mktemp("draw") / "catalog", DataSpec(path="images"))) as catalog:
        catalog.shares = {"val": 0.0, "test": share}
        catalog.db.executemany(
            "INSERT INTO images (stratum, grouping, digest, lot, free, blank) VALUES (?, ?, ?, ?, 1, 0)",
            [(label, group, bytes([picture]), lot) for lot, (label, group, picture) in enumerate(images)],
        )
        assign_splits(catalog.db, catalog.shares, "images")
        rows = catalog.db.execute("SELECT stratum, grouping, digest, split FROM images").fetchall()
    sides = defaultdict(set)
    for _, group, digest, split in rows:
        sides[digest].add(split)
        sides[group or digest].add(split)
    assert all(len(side) == 1 for side in sides.values())
    assert {label for label, *_, split in rows if split == "train"} == {label for label, *_ in images}
