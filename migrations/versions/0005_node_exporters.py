"""What Prometheus needs: the hosts' node_exporters, and the totals of running steps."""

from alembic import op

revision = "0005"
down_revision = "0004"

SCHEMA = """
ALTER TABLE hosts ADD COLUMN node_exporter text;  -- HOST:PORT

-- Unlogged, since it is rewritten at each scrape and can be summed again from the samples.
CREATE UNLOGGED TABLE tallies (
    assignment_id  bigint PRIMARY KEY,
    next_sequence  integer NOT NULL,
    sums           bytea NOT NULL  -- laid out as in metrics/tallies.py
);
"""


def upgrade() -> None:
    op.execute(SCHEMA)
