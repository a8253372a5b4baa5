"""Finished runs, written straight into a server's database, for when making them would take too long."""

import time

import numpy as np

from stoker.store import series
from stoker.store.database import open_database
from stoker.store.tables import RunRow


def add_runs(home, runs):
    """Each run is a row's columns, and perhaps `curves`: by name, a value for `every` step. The last is the newest."""
    now = time.time() - len(runs)
    database = open_database(home.database)
    with database.begin() as session:
        for place, run in enumerate(runs):
            row = {"name": run["id"], "kind": "trial", "user": "tester", "state": "finished", "spec": {}, **run}
            curves, every = row.pop("curves", {}), row.pop("every", 1)
            row.setdefault("summary", {name: float(values[-1]) for name, values in curves.items()})
            session.add(RunRow(created=now + place, **row))
            for name, values in curves.items():
                session.flush()
                steps = every * np.arange(1, len(values) + 1)
                points = np.column_stack([steps, int(now * 1000) + 20 * steps, values])
                series.append(session, run["id"], {name: points.ravel().tolist()}, attempt=1, segment=0)
    database.kw["bind"].dispose()
