"""What removed runs and datasets leave behind; projects, shells and child runs; jobs on GPUs; personal webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("runs", sa.Column("unused", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("runs", sa.Column("parent", sa.String(), nullable=True))
    op.create_index(op.f("ix_runs_parent"), "runs", ["parent"], unique=False)
    op.add_column("runs", sa.Column("program", sa.String(), nullable=True))
    op.add_column("runs", sa.Column("project", sa.String(), nullable=True))
    op.create_index(op.f("ix_runs_project"), "runs", ["project"], unique=False)
    op.create_table(
        "removed_attempts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run", sa.String(), nullable=False),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("began", sa.Double(), nullable=False),
        sa.Column("ended", sa.Double(), nullable=True),
        sa.Column("machine", sa.String(), nullable=True),
        sa.Column("gpus", sa.JSON(), nullable=False),
        sa.Column("energy", sa.Double(), nullable=True),
        sa.Column("cpus", sa.Integer(), nullable=True),
        sa.Column("gpu_memory", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_removed_attempts_ended"), "removed_attempts", ["ended"], unique=False)
    op.add_column("deliveries", sa.Column("user", sa.String(), nullable=True))
    op.add_column("runs", sa.Column("shell", sa.Boolean(), server_default="0", nullable=False))
    op.add_column("jobs", sa.Column("key", sa.String(), nullable=True))
    op.add_column("jobs", sa.Column("gpus", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("jobs", sa.Column("machine", sa.String(), nullable=True))
    op.add_column("jobs", sa.Column("began", sa.Double(), nullable=True))
    op.add_column("runs", sa.Column("room_needed", sa.Integer(), nullable=True))
    op.add_column("attempts", sa.Column("began_uptime", sa.Double(), nullable=True))
    op.add_column("attempts", sa.Column("boot", sa.String(), nullable=True))
    op.create_table(
        "removed_datasets",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name", "version"),
    )
