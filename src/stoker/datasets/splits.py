"""Draws the splits that a source does not bring.

Copies and near-duplicates of one image, and the images of one group, form a unit that goes to one split as a whole.
Units are dealt in the order of a seeded draw, so that each stratum comes as near to its shares as whole units allow.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from stoker.datasets.sources.entries import Place
from stoker.runtime.errors import StokerError
from stoker.spec.data import DEFAULT_SHARE, DataSpec

# How many images of each stratum a unit holds.
Contents = dict[str, int]

_UNIT = "coalesce(grouping, digest)"


def shares_for(spec: DataSpec, places: Iterable[Place]) -> dict[str, float]:
    """For val and test, the share of the other images that Stoker sets aside."""
    given, shares = {place.split for place in places}, {}
    for split, asked, default in (
        ("val", spec.val, DEFAULT_SHARE),
        ("test", spec.test, DEFAULT_SHARE if None in given else 0.0),
    ):
        if split in given and asked is not None:
            raise StokerError(
                f"{split}={asked:g} would have no effect: {spec.path} brings its own {split} split, "
                f"which is kept as it is. Leave out {split}."
            )
        shares[split] = 0.0 if split in given else default if asked is None else asked
    if sum(shares.values()) >= 1:
        raise StokerError(f"val={shares['val']:g} and test={shares['test']:g} leave nothing to train on. Lower one.")
    return shares


def assign_splits(db: sqlite3.Connection, shares: dict[str, float], source: str) -> None:
    """`db` is an import's catalog."""
    (has_groups,) = db.execute("SELECT count(grouping) FROM images").fetchone()
    _form_units(db, has_groups)
    made = [split for split, share in shares.items() if share]
    # Where new images have joined units that used to be apart, the held-out side wins.
    for split in ("train", *made):
        db.execute(
            "INSERT OR REPLACE INTO dealt SELECT coalesce(unit, id), pinned FROM images WHERE free AND pinned = ?",
            (split,),
        )
    dealer = _Dealer(db, shares)
    for split in made:
        dealer.cover(split)
    # Test goes first, so that it stays the same when only val's share changes.
    dealer.fill(made[::-1])
    db.execute(
        """UPDATE images SET split = coalesce(
           (SELECT split FROM dealt WHERE free AND dealt.unit = coalesce(images.unit, id)), given, 'train')"""
    )
    if db.execute("SELECT sum(free) AND NOT sum(split = 'train') FROM images").fetchone()[0]:
        raise StokerError(
            f"With the splits of its previous version, {source} has nothing left to train on. "
            "To draw new splits, give another seed, as in seed=7."
        )
    if "val" in made and has_groups and not db.execute("SELECT 1 FROM images WHERE split = 'val'").fetchone():
        raise StokerError(
            f"The groups in {source} cannot be split: setting any aside would leave a class with nothing "
            "to train on. A class needs two groups or more. Choose a finer group, or set val=0 or group=none."
        )


def _form_units(db: sqlite3.Connection, has_groups: bool) -> None:
    """A unit is named after a group or a digest. Copies in different groups join those groups into one unit.

    Blank images join nothing: every patient's scan may begin with a black slice.
    """
    leaders: dict[str | bytes, str | bytes] = {}

    def leader(name: str | bytes) -> str | bytes:
        while name in leaders:
            name = leaders[name]
        return name

    for same in ("digest", "copies") if has_groups else ("copies",):
        bridges = db.execute(
            f"""SELECT DISTINCT {same}, {_UNIT} FROM images WHERE NOT blank AND {same} IN
                (SELECT {same} FROM images WHERE {same} IS NOT NULL GROUP BY 1 HAVING min({_UNIT}) != max({_UNIT}))
                ORDER BY 1, 2"""
        )
        for _, rows in groupby(bridges, key=lambda row: row[0]):
            first, *others = dict.fromkeys(leader(name) for _, name in rows)
            leaders.update(dict.fromkeys(others, first))
    db.create_function("leader", 1, leader, deterministic=True)
    name = f"leader({_UNIT})" if leaders else _UNIT
    db.executescript(
        f"""CREATE TABLE shared (name PRIMARY KEY, first) WITHOUT ROWID;
            INSERT INTO shared SELECT {name}, min(id) FROM images GROUP BY 1 HAVING count(*) > 1;
            UPDATE images SET unit = first FROM shared WHERE name = {name};
            CREATE TABLE dealt (unit INTEGER PRIMARY KEY, split);
            CREATE TABLE units (unit, name, stratum, images, size, lot);
            INSERT INTO units SELECT id, {name}, stratum, 1, 1, lot FROM images WHERE free AND unit IS NULL;
            INSERT INTO units SELECT unit, {name}, stratum, count(*), sum(count(*)) OVER whole, min(min(lot)) OVER whole
            FROM images WHERE free AND unit IS NOT NULL GROUP BY unit, stratum WINDOW whole AS (PARTITION BY unit);"""
    )


def _wanted(total: int, shares: dict[str, float]) -> dict[str, int]:
    """A tiny stratum trains on its first image, validates on its second and tests on its third."""
    spare = total - 1
    wanted = dict.fromkeys(shares, 0)
    for split, share in shares.items():
        if share and spare:
            wanted[split], spare = 1, spare - 1
    for split, share in reversed(shares.items()):
        more = min(spare, max(0, round(share * total) - wanted[split]))
        wanted[split], spare = wanted[split] + more, spare - more
    return wanted


class _Dealer:
    """Moves units out of train. What is never dealt stays there."""

    def __init__(self, db: sqlite3.Connection, shares: dict[str, float]) -> None:
        self._db = db
        self._totals: Contents = dict(db.execute("SELECT stratum, sum(images) FROM units GROUP BY stratum"))
        self._wanted = {stratum: _wanted(total, shares) for stratum, total in self._totals.items()}
        self._held: dict[str, Counter[str]] = {stratum: Counter() for stratum in self._totals}
        for stratum, split, images in db.execute(
            """SELECT stratum, split, sum(images) FROM dealt JOIN units USING (unit)
               WHERE split != 'train' GROUP BY stratum, split"""
        ):
            self._held[stratum][split] = images

    def cover(self, split: str) -> None:
        """Give the split something of every stratum, from the smallest units, however far that overshoots."""
        lacking = {
            stratum for stratum, wanted in self._wanted.items() if wanted[split] and not self._held[stratum][split]
        }
        for unit, contents in self._undealt("size, lot") if lacking else ():
            if not lacking.isdisjoint(contents) and self._can_spare(contents):
                self._deal(unit, contents, split)
                lacking -= set(contents)
                if not lacking:
                    return

    def fill(self, splits: list[str]) -> None:
        lacking = {stratum for stratum in self._totals if self._lacks(stratum, splits)}
        for unit, contents in self._undealt("lot"):
            if not lacking:
                return
            for split in splits:
                if self._brings_nearer(contents, split) and self._can_spare(contents):
                    self._deal(unit, contents, split)
                    lacking -= {stratum for stratum in contents if not self._lacks(stratum, splits)}
                    break

    def _lacks(self, stratum: str, splits: list[str]) -> bool:
        return any(self._held[stratum][split] < self._wanted[stratum][split] for split in splits)

    def _brings_nearer(self, contents: Contents, split: str) -> bool:
        """Whether the squared distance from the wanted counts falls, with small strata weighing as much as large."""
        change = 0.0
        for stratum, images in contents.items():
            short = self._wanted[stratum][split] - self._held[stratum][split]
            change += images * (images - 2 * short) / self._totals[stratum] ** 2
        return change < 0

    def _can_spare(self, contents: Contents) -> bool:
        return all(self._held[stratum].total() + images < self._totals[stratum] for stratum, images in contents.items())

    def _deal(self, unit: int, contents: Contents, split: str) -> None:
        self._db.execute("INSERT INTO dealt VALUES (?, ?)", (unit, split))
        for stratum, images in contents.items():
            self._held[stratum][split] += images

    def _undealt(self, order: str) -> Iterator[tuple[int, Contents]]:
        rows = self._db.execute(
            f"SELECT unit, stratum, images FROM units WHERE unit NOT IN (SELECT unit FROM dealt) ORDER BY {order}, name"
        )
        for unit, parts in groupby(rows, key=lambda row: row[0]):
            yield unit, {stratum: images for _, stratum, images in parts}
