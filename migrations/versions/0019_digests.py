"""What a list shows of each ended campaign, and which runs of a schedule were missed."""

from alembic import op

revision = "0019"
down_revision = "0018"

SCHEMA = """
-- Only a cache: a row holds for that ending of its campaign, as that version of iofleet reads it.
CREATE TABLE digests (
    campaign_id  text PRIMARY KEY REFERENCES campaigns ON DELETE CASCADE,
    finished_at  float8,
    version      text NOT NULL,
    digest       json NOT NULL
);

ALTER TABLE campaigns ADD missed boolean NOT NULL DEFAULT false;
"""


def upgrade() -> None:
    op.execute(SCHEMA)
