"""What a user should know of a dataset before trusting a model that learnt from it."""

from collections.abc import Iterator

from stoker.datasets.catalog import Catalog
from stoker.datasets.names import counted, some

# The largest class against the smallest.
UNBALANCED = 2


def findings(catalog: Catalog, counts: dict[str, dict[str, int]]) -> Iterator[str]:
    yield from _balance(counts["train"])
    yield from _gaps(catalog, counts)
    yield from _overlaps(catalog)


def _balance(train: dict[str, int]) -> Iterator[str]:
    present = [name for name, count in train.items() if count]
    largest, smallest = max(present, key=train.__getitem__), min(present, key=train.__getitem__)
    if train[largest] >= UNBALANCED * train[smallest]:
        yield (
            f"The classes are unbalanced: '{largest}' has {counted(train[largest], 'training image')} and "
            f"'{smallest}' has {train[smallest]:,}. Judge a model by its balanced accuracy."
        )


def _gaps(catalog: Catalog, counts: dict[str, dict[str, int]]) -> Iterator[str]:
    for split, by_class in counts.items():
        missing = [name for name, count in by_class.items() if not count]
        if len(missing) == len(by_class):
            if catalog.shares[split]:
                yield f"There are too few images or groups for a {split} split."
            elif getattr(catalog.spec, split) is None:
                yield f"There is no {split} split. To take one from train, set {split}=0.1."
        elif missing:
            effect = "a model cannot learn them" if split == "train" else "its scores say nothing of them"
            yield f"The {split} split has no images of {some(missing)}, so {effect}."


def _overlaps(catalog: Catalog) -> Iterator[str]:
    """Stoker's own splits never overlap, but those that a source brings are kept as they are."""
    for same, different, noun, consequence in (
        ("digest", "label", "image", "in more than one class, such as '{}' and '{}'. Check their labels."),
        ("digest", "split", "image", "in more than one split, such as '{}' and '{}'. Scores will look too good."),
        ("grouping", "split", "group", "in more than one split, such as '{}' and '{}'. Scores will look too good."),
    ):
        count, example = catalog.db.execute(
            f"""SELECT count(*), min({same}) FROM (SELECT {same} FROM images WHERE {same} IS NOT NULL AND NOT blank
                GROUP BY {same} HAVING min({different}) != max({different}))"""
        ).fetchone()
        if count:
            paths = catalog.db.execute(
                f"SELECT min(path) FROM images WHERE {same} = ? GROUP BY {different} LIMIT 2", (example,)
            )
            yield f"Found {counted(count, noun)} {consequence.format(*(path for (path,) in paths))}"
