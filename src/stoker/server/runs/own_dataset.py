"""The dataset that a run learnt from, if it is still here as it was."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from stoker.datasets.units import has_draw
from stoker.runtime.folders import Home
from stoker.store.tables import DatasetRow, RunRow


def own_dataset(home: Home, session: Session, run: RunRow) -> DatasetRow | None:
    """None too for one that was deleted and came back with other splits: its test may hold what the run has learnt."""
    row = session.scalar(select(DatasetRow).where(DatasetRow.id == run.dataset).order_by(DatasetRow.added))
    if row is None or row.added <= run.created:
        return row
    return row if has_draw(home.datasets / row.id, home.run(run.id).read_splits().get("draw")) else None
