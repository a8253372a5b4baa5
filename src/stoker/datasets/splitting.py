"""Draws the splits that a source does not bring.

Copies of one image, and the images of one group, form a unit that goes to one split as a whole. Units are dealt in
the order of a seeded draw, so that each class comes as near to its shares as whole units allow.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from stoker.datasets.catalog import Catalog
from stoker.runtime.errors import StokerError

# How many images of each class a unit holds.
Contents = dict[str, int]

_UNIT = "coalesce(grouping, digest)"


def assign_splits(catalog: Catalog) -> None:
    db = catalog.db
    _form_units(db)
    made = [split for split, share in catalog.shares.items() if share]
    # Where new images have joined units that used to be apart, the held-out side wins.
    for split in ("train", *made):
        db.execute(
            "INSERT OR REPLACE INTO dealt SELECT unit, ? FROM members WHERE pinned = ? GROUP BY unit", (split, split)
        )
    dealer = _Dealer(db, catalog.shares)
    for split in made:
        dealer.cover(split)
    # Test goes first, so that it stays the same when only val's share changes.
    dealer.fill(made[::-1])
    db.executescript(
        """UPDATE images SET split = coalesce(given, 'train');
           UPDATE images SET split = dealt.split FROM members JOIN dealt USING (unit) WHERE members.id = images.id;"""
    )
    if "val" in made and catalog.count("grouping IS NOT NULL") and not catalog.count("split = 'val'"):
        raise StokerError(
            f"The groups in {catalog.spec.path} cannot be split: setting any aside would leave a class with nothing "
            "to train on. A class needs two groups or more. Choose a finer group, or set val=0."
        )


def _form_units(db: sqlite3.Connection) -> None:
    """A unit is named after a group or a digest. Copies in different groups join those groups into one unit.

    Blank images join nothing: every patient's scan may begin with a black slice.
    """
    leaders: dict[str | bytes, str | bytes] = {}

    def leader(name: str | bytes) -> str | bytes:
        while name in leaders:
            name = leaders[name]
        return name

    bridges = db.execute(
        f"""SELECT DISTINCT digest, {_UNIT} FROM images WHERE free AND NOT blank AND digest IN
            (SELECT digest FROM images WHERE free GROUP BY digest HAVING min({_UNIT}) != max({_UNIT}))
            ORDER BY 1, 2"""
    )
    for _, rows in groupby(bridges, key=lambda row: row[0]):
        first, *others = dict.fromkeys(leader(name) for _, name in rows)
        leaders.update(dict.fromkeys(others, first))
    db.create_function("leader", 1, leader, deterministic=True)
    db.executescript(
        f"""CREATE TABLE members (unit, id, label, lot, pinned, PRIMARY KEY (unit, id)) WITHOUT ROWID;
            INSERT INTO members SELECT leader({_UNIT}), id, label, lot, pinned FROM images WHERE free ORDER BY 1;
            CREATE TABLE dealt (unit PRIMARY KEY, split) WITHOUT ROWID;
            CREATE TABLE units AS
            SELECT unit, label, count(*) AS images, sum(count(*)) OVER whole AS size, min(min(lot)) OVER whole AS lot
            FROM members GROUP BY unit, label WINDOW whole AS (PARTITION BY unit);"""
    )


def _wanted(total: int, shares: dict[str, float]) -> dict[str, int]:
    """A tiny class trains on its first image, validates on its second and tests on its third."""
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
        self._totals: Contents = dict(db.execute("SELECT label, sum(images) FROM units GROUP BY label"))
        self._wanted = {label: _wanted(total, shares) for label, total in self._totals.items()}
        self._held: dict[str, Counter[str]] = {label: Counter() for label in self._totals}
        for label, split, images in db.execute(
            """SELECT label, split, sum(images) FROM dealt JOIN units USING (unit)
               WHERE split != 'train' GROUP BY label, split"""
        ):
            self._held[label][split] = images

    def cover(self, split: str) -> None:
        """Give the split something of every class, from the smallest units, however far that overshoots."""
        lacking = {label for label, wanted in self._wanted.items() if wanted[split] and not self._held[label][split]}
        for unit, contents in self._undealt("size, lot") if lacking else ():
            if not lacking.isdisjoint(contents) and self._can_spare(contents):
                self._deal(unit, contents, split)
                lacking -= contents.keys()
                if not lacking:
                    return

    def fill(self, splits: list[str]) -> None:
        for unit, contents in self._undealt("lot"):
            for split in splits:
                if self._brings_nearer(contents, split) and self._can_spare(contents):
                    self._deal(unit, contents, split)
                    break

    def _brings_nearer(self, contents: Contents, split: str) -> bool:
        """Whether the squared distance from the wanted counts falls, with small classes weighing as much as large."""
        change = 0.0
        for label, images in contents.items():
            short = self._wanted[label][split] - self._held[label][split]
            change += images * (images - 2 * short) / self._totals[label] ** 2
        return change < 0

    def _can_spare(self, contents: Contents) -> bool:
        return all(self._held[label].total() + images < self._totals[label] for label, images in contents.items())

    def _deal(self, unit: str | bytes, contents: Contents, split: str) -> None:
        self._db.execute("INSERT INTO dealt VALUES (?, ?)", (unit, split))
        for label, images in contents.items():
            self._held[label][split] += images

    def _undealt(self, order: str) -> Iterator[tuple[str | bytes, Contents]]:
        rows = self._db.execute(
            f"SELECT unit, label, images FROM units WHERE unit NOT IN (SELECT unit FROM dealt) ORDER BY {order}, unit"
        )
        for unit, parts in groupby(rows, key=lambda row: row[0]):
            yield unit, {label: images for _, label, images in parts}
