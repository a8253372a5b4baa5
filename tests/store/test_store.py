import sqlite3

import numpy as np
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, func, select

from stoker.runtime.errors import StokerError
from stoker.store import series
from stoker.store.database import REVISION, migration_config, open_database
from stoker.store.outline import thin
from stoker.store.points import pack, unpack
from stoker.store.tables import Base, ChunkRow, RunRow


@pytest.fixture
def session(tmp_path):
    with open_database(tmp_path / "stoker.db")() as session:
        session.add(RunRow(id="r", name="r", kind="command", user="u", spec={}, created=0))
        session.flush()
        yield session


def add(session, steps, attempt=1, segment=0, name="x"):
    series.append(session, "r", {name: [each for step in steps for each in (step, 0, step)]}, attempt, segment)


def stored(session, name="x"):
    return series.read(session, "r")[name][:, 0].tolist()


def test_the_migrations_make_the_tables_that_a_new_database_has(session):
    with create_engine("sqlite://").begin() as migrated:
        command.upgrade(migration_config(migrated), "head")
        for connection in (migrated, session.connection()):
            context = MigrationContext.configure(connection)
            assert compare_metadata(context, Base.metadata) == []
            assert context.get_current_revision() == REVISION


def test_a_newer_database_is_refused(tmp_path):
    open_database(path := tmp_path / "stoker.db")
    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StokerError, match="newer Stoker"):
        open_database(path)


@given(st.lists(st.tuples(st.integers(0, 2**53 - 1), st.integers(0, 2**45), st.floats()), min_size=1))
def test_points_are_packed_without_loss(rows):
    points = np.array(rows, dtype=np.float64)
    assert unpack(pack(points)).tobytes() == points.tobytes()


def test_points_that_trickle_in_share_chunks_and_a_flood_is_split(session):
    for step in range(600):
        add(session, [step], segment=step)
        if step % 3 == 0:
            series.settle(session, "r")
    assert stored(session) == list(range(600))
    add(session, range(600, 40_000), segment=600)
    assert stored(session) == list(range(40_000))
    assert session.scalar(select(func.count()).select_from(ChunkRow)) == 5


def test_a_resume_cuts_at_the_mark_and_spares_hardware(session):
    add(session, [1, 2])
    add(session, [3, 4], segment=100)
    add(session, [5], segment=200)
    add(session, [5, 6], attempt=2)
    add(session, [1, 6], attempt=series.UNCUT, name="cpu")
    series.cut_at_mark(session, "r", 1, 100)
    assert series.last_values(session, "r") == {"x": 2, "cpu": 6}
    add(session, [3], attempt=3)
    assert (stored(session), stored(session, "cpu")) == ([1, 2, 3], [1, 6])


def test_starting_over_cuts_only_what_is_done_again(session):
    add(session, [1, 2, 3])
    add(session, [4], segment=9)
    series.cut_from_step(session, "r", 3)
    assert stored(session) == [1, 2]


def test_thinning_keeps_the_ends_the_spikes_and_nan():
    points = np.stack([np.arange(100_003), np.zeros(100_003), np.ones(100_003)], axis=1)
    points[[777, 50_001, 90_000], 2] = [9, -9, np.nan]
    kept, means = thin(np.array_split(points, 7), len(points), 100)
    whole = thin([points[:1], points[1:]], len(points), 100)
    assert (kept.tobytes(), means.tobytes()) == (whole[0].tobytes(), whole[1].tobytes())
    assert len(kept) <= 100
    assert {0, 777, 50_001, 90_000, 100_002} <= set(kept[:, 0])


@given(st.integers(0, 99), st.integers(4, 300), st.sampled_from([0.001, 0.05, 0.5, 0.99]))
def test_thinning_keeps_finite_extremes_and_marks_however_many_values_are_not_finite(seed, most, share):
    random = np.random.default_rng(seed)
    values = random.random(5000)
    values[random.random(5000) < share] = np.nan
    values[random.choice(5000, 5, replace=False)] = [99, -99, np.inf, -np.inf, np.nan]
    kept, means = thin([np.stack([np.arange(5000), np.zeros(5000), values], axis=1)], 5000, most)
    assert len(kept) == len(means) <= most and (np.diff(kept[:, 0]) > 0).all()
    assert {99, -99} <= set(kept[:, 2]) and np.isnan(kept[:, 2]).any()
    assert most < 7 or ({np.inf, -np.inf} <= set(kept[:, 2]) and kept[[0, -1], 0].tolist() == [0, 4999])
    assert np.isfinite(kept[:, 2]).sum() >= min(most / 5, np.isfinite(values).sum() / 2)


def test_a_stamp_changes_with_its_own_metric_only(session):
    def stamp():
        return session.scalar(select(series.stamp("x")).select_from(RunRow))

    seen = [stamp()]
    for change in (
        lambda: add(session, [1, 2]),
        lambda: add(session, [3]),
        lambda: add(session, range(4, 400)),
        lambda: series.cut_curve(session, "r", "x", 100),
        lambda: add(session, range(100, 400)),
    ):
        change()
        assert stamp() not in seen
        seen.append(stamp())
        add(session, [1], series.UNCUT, name="cpu")
        assert stamp() == seen[-1]
