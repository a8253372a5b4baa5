"""What a version remembers of its draw, whatever its family: which inputs belong together, and which have leaked.

Each array has one entry for each input of train, val and test, laid end to end.
"""

import hashlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stoker.datasets.names import SPLITS
from stoker.runtime.files import sync

_FILE = "units.npz"
_MEMBER = np.dtype([("id", "i4"), ("unit", "i4"), ("stratum", "i4"), ("side", "i1"), ("matters", "?")])
_ROW = np.dtype([("unit", "i4"), ("stratum", "i4"), ("turn", "i4"), ("leaked", "?")])


class Units(NamedTuple):
    unit: NDArray[np.int32]
    """Copies, and the inputs of one group, have the same."""
    stratum: NDArray[np.int32]
    """A place in `strata`."""
    turn: NDArray[np.int32]
    """The order in which to deal them: by label, so that each fold gets low and high values, and then by lot."""
    leaked: NDArray[np.bool_]
    """Whether its unit is in train too, or for a test input in val."""
    strata: NDArray[np.str_]


def write_units(db: sqlite3.Connection, folder: Path, label: str = "label", lot: str = "lot") -> None:
    """`db` is a catalog whose splits are drawn. Each split's inputs must be stored in the order of their ids.

    `label` and `lot` are the SQL that gives each input its turn.
    """
    strata = {name: place for place, (name,) in enumerate(db.execute("SELECT DISTINCT stratum FROM images"))}
    sides = {name: place for place, name in enumerate(SPLITS)}
    in_turn = db.execute(
        f"""SELECT id, coalesce(unit, id), stratum, split, (NOT blank OR grouping IS NOT NULL) IS TRUE FROM images
            ORDER BY stratum, CAST({label} AS REAL), {label}, {lot}, id"""
    )
    members = np.fromiter(
        ((image, unit, strata[stratum], sides[split], matters) for image, unit, stratum, split, matters in in_turn),
        _MEMBER,
    )
    unit, side, matters = members["unit"], members["side"], members["matters"]
    first_side = np.full(unit.max(initial=0) + 1, len(SPLITS), np.int8)
    np.minimum.at(first_side, unit[matters], side[matters])
    rows = np.empty(len(members), _ROW)
    rows["unit"], rows["stratum"], rows["turn"] = unit, members["stratum"], np.arange(len(members))
    rows["leaked"] = matters & (first_side[unit] < side)
    save_units(folder, rows[np.lexsort((members["id"], side))], list(strata))


def save_units(folder: Path, rows: ArrayLike, strata: list[str]) -> None:
    """Each row holds an input's unit, stratum and turn, and whether it has leaked."""
    np.savez(folder / _FILE, rows=np.array(rows, _ROW), strata=np.array(strata, str))
    sync(folder / _FILE)


def read_units(folder: Path) -> Units | None:
    """None for a version from before they were stored."""
    if not (folder / _FILE).exists():
        return None
    with np.load(folder / _FILE) as stored:
        rows = stored["rows"]
        return Units(rows["unit"], rows["stratum"], rows["turn"], rows["leaked"], stored["strata"])


def draw_of(folder: Path) -> str | None:
    """A version that is removed and imported again keeps its id, but may get other splits. This tells them apart."""
    units = read_units(folder)
    return units and hashlib.sha256(units.turn.tobytes()).hexdigest()[:16]


def has_draw(folder: Path, draw: str | None) -> bool:
    """Whether its splits are still those of `draw`. A run that recorded none is taken to have them."""
    return draw is None or draw == draw_of(folder)
