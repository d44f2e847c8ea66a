"""Hosts' samples packed by the minute. Those that are stored already stay as they are."""

from alembic import op

revision = "0010"
down_revision = "0009"

FIGURES = {
    "cpu_busy_pct": "float8",
    "busiest_cpu_pct": "float8",
    "cpu_steal_pct": "float8",
    "available_memory_bytes": "bigint",
    "drive_read_iops": "float8",
    "drive_write_iops": "float8",
    "drive_read_bytes_per_s": "float8",
    "drive_write_bytes_per_s": "float8",
    "received_bytes_per_s": "float8",
    "sent_bytes_per_s": "float8",
}
NAMES = ", ".join(FIGURES)

SCHEMA = f"""
CREATE TABLE host_blocks (
    recording_id  bigint NOT NULL REFERENCES recordings ON DELETE CASCADE,
    start_at      float8 NOT NULL,
    end_at        float8 NOT NULL,
    bodies        bytea NOT NULL,
    stretch       bytea,
    ends_at       float8[] NOT NULL,
    {", ".join(f"{name} {kind}[] NOT NULL" for name, kind in FIGURES.items())},
    PRIMARY KEY (recording_id, end_at)
) WITH (toast_tuple_target = 8160);
ALTER TABLE host_blocks ALTER bodies SET STORAGE EXTERNAL;
"""

BLOCKS = f"""
SELECT r.campaign_id, coalesce(h.name, r.host_name), to_timestamp(v.end_at),
       {", ".join(f"v.{name}" for name in FIGURES)}
FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id JOIN host_blocks b ON b.recording_id = r.id,
     unnest(b.ends_at, {", ".join(f"b.{name}" for name in FIGURES)}) v (end_at, {NAMES})
"""


def upgrade() -> None:
    op.execute(SCHEMA)
    defined = op.get_bind().exec_driver_sql("SELECT pg_get_viewdef('reporting.host_counters')")
    rows = defined.scalar_one().rstrip(";")
    op.execute(f"CREATE OR REPLACE VIEW reporting.host_counters AS {rows} UNION ALL {BLOCKS}")
