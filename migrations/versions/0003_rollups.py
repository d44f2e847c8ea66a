"""Background jobs, the roll-ups that replace a finished step's samples, and tags."""

from alembic import op
from procrastinate.schema import SchemaManager

revision = "0003"
down_revision = "0002"

SCHEMA = """
-- Each array has one element for each second from start_at on.
CREATE TABLE series (
    step_id      text NOT NULL REFERENCES steps ON DELETE CASCADE,
    scope        text NOT NULL CHECK (scope IN ('cluster', 'host', 'worker')),
    name         text NOT NULL,
    host         text,
    start_at     bigint NOT NULL,
    workers      real[] NOT NULL,
    iops         real[] NOT NULL,
    read_iops    real[] NOT NULL,
    write_iops   real[] NOT NULL,
    bytes_per_s  real[] NOT NULL,
    mean_us      real[] NOT NULL,
    p50_us       real[],
    p99_us       real[],
    histograms   bytea,  -- the cluster's, of each second; see results/packing.py
    PRIMARY KEY (step_id, scope, name)
);

-- Null until its samples are rolled up; the histograms are those of the window.
ALTER TABLE assignments
    ADD intervals bytea,
    ADD read_histogram bytea,
    ADD write_histogram bytea;

ALTER TABLE campaigns ADD tags jsonb NOT NULL DEFAULT '{}';
"""


def upgrade() -> None:
    op.execute(SCHEMA)
    op.get_bind().exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))
