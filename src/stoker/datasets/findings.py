"""What a user should know of a dataset before trusting a model that learnt from it."""

from collections.abc import Iterator

from stoker.datasets.catalog import Catalog
from stoker.datasets.names import SPLITS, counted


def findings(catalog: Catalog) -> Iterator[str]:
    present = {split for (split,) in catalog.db.execute("SELECT DISTINCT split FROM images")}
    for split in SPLITS:
        if split in present:
            continue
        if catalog.shares[split]:
            yield f"There are too few {catalog.noun}s or groups for a {split} split."
        elif getattr(catalog.spec, split) is None:
            yield f"There is no {split} split. To take one from train, set {split}=0.1."
    sets, images = catalog.db.execute("SELECT count(DISTINCT copies), count(copies) FROM images").fetchone()
    if sets:
        yield (
            f"{images:,} images are near-duplicates, in {counted(sets, 'set')}. "
            "A split that Stoker draws keeps each set on one side."
        )
    merged = catalog.db.execute(
        """SELECT count(DISTINCT grouping), count(*), min(path) FROM images WHERE unit IS NOT NULL
           GROUP BY unit HAVING count(DISTINCT grouping) > 1 ORDER BY 2 DESC LIMIT 1"""
    ).fetchone()
    if merged:
        yield (
            f"Copies join {merged[0]:,} groups into one, of {counted(merged[1], catalog.noun)} such as '{merged[2]}', "
            "which a drawn split or a fold keeps on one side."
        )
    # Stoker's own splits never overlap, but those that a source brings are kept as they are.
    for same in ("digest", "copies", "grouping"):
        yield from overlaps(catalog, same, "split", "in more than one split, such as {}. Scores will look too good.")


def overlaps(catalog: Catalog, same: str, different: str, consequence: str) -> Iterator[str]:
    """A sentence on the images that agree in one column of the catalog and differ in another, if there are any."""
    # Those that agree share a unit, and most images have none.
    count, example = catalog.db.execute(
        f"""SELECT count(*), min({same}) FROM (SELECT {same} FROM images WHERE unit AND {same} IS NOT NULL
            AND NOT blank GROUP BY {same} HAVING min({different}) != max({different}))"""
    ).fetchone()
    if count:
        rows = catalog.db.execute(
            f"SELECT min(path) FROM images WHERE {same} = ? GROUP BY {different} LIMIT 2", (example,)
        )
        pair = " and ".join(f"'{path}'" for (path,) in rows)
        if same == "copies":
            yield f"Found near-duplicates of {counted(count, 'image')} {consequence.format(pair)}"
            return
        yield f"Found {counted(count, catalog.noun if same == 'digest' else 'group')} {consequence.format(pair)}"
