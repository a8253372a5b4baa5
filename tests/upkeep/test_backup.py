import sqlite3
from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import create_engine

from stoker.store.database import migration_config, open_database
from stoker.store.tables import DatasetRow
from tests.lab import PASSWORD, is_alive
from tests.system.scripts import assert_each_step_once, counter, open_gate


def test_a_live_server_is_backed_up_and_its_runs_go_on_in_both_places(lab, new_lab, tmp_path):
    lab.account("kept")
    dataset = lab.client.data_add(lab.images("pets"))
    ended = lab.ends(counter(lab))["id"]
    live = counter(lab, "end", params={"delay": 0.002})
    pids = lab.until(live, lambda run: run["checkpoint"] and run["pids"])["pids"]
    waiting = counter(lab, after=live)
    lab.cli("backup", tmp_path / "backup")
    assert not (tmp_path / "backup").stat().st_mode & 0o077 and not (lab.home.path / "backup.partial").exists()

    other = new_lab()
    other.cli("restore", tmp_path / "backup")
    other.start().until(live, lambda run: run["attempts"] == 2 and run["pids"])
    assert all(map(is_alive, pids))
    open_gate(lab, "end")
    for each in (lab, other):
        for run in (ended, live, waiting):
            each.ends(run)
            assert_each_step_once(each, run)
    assert "from 0" not in other.client.logs(live).partition("attempt 2")[2]
    assert other.client.data_show("pets") == dataset
    assert other.client.get(ended, tmp_path / "got") == lab.client.get(ended, tmp_path / "got")
    other.cli("login", other.url, typed=f"kept\n{PASSWORD}\n")


def test_nothing_is_overwritten_and_a_damaged_backup_is_not_restored(lab, new_lab, tmp_path):
    run = lab.ends(counter(lab))["id"]
    lab.cli("backup", backup := tmp_path / "backup")
    assert "not empty" in lab.cli("backup", backup, status=2).stderr
    assert "not empty" in lab.cli("restore", backup, status=2).stderr
    assert "inside" in lab.cli("backup", lab.home.path / "backup", status=2).stderr
    assert lab.client.show(run)["state"] == "finished"
    other = new_lab()
    assert "not a whole backup" in other.cli("restore", lab.work, status=2).stderr
    next(backup.glob("runs/*/checkpoints/*/step")).write_text("00")
    assert "is damaged" in other.cli("restore", backup, status=2).stderr
    assert not list(other.home.path.iterdir())


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_database_is_copied_before_a_migration(tmp_path, version):
    with create_engine(f"sqlite:///{tmp_path}/stoker.db").begin() as connection:
        command.upgrade(migration_config(connection), version)
        connection.exec_driver_sql("INSERT INTO datasets VALUES ('pets', 1, 'abc', '/pets', 0, NULL)")
    for _ in range(2):
        with open_database(tmp_path / "stoker.db")() as session:
            assert session.get(DatasetRow, ("pets", 1)).id == "abc"
    (copy,) = tmp_path.glob("*.version-*")
    with closing(sqlite3.connect(copy)) as before:
        assert before.execute("SELECT version_num, name FROM alembic_version, datasets").fetchall() == [
            (version, "pets")
        ]
