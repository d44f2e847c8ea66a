"""Which orchestrator does a campaign's slow work, and a short name for a campaign's members."""

from alembic import op

revision = "0017"
down_revision = "0016"

SCHEMA = """
CREATE TABLE claims (
    campaign_id  text PRIMARY KEY REFERENCES campaigns ON DELETE CASCADE,
    owner        text NOT NULL,
    held_until   float8 NOT NULL,
    attempts     integer NOT NULL
);

ALTER TABLE campaigns
    ADD members_hash bigint GENERATED ALWAYS AS (hashtextextended(members::text, 0)) STORED;
"""


def upgrade() -> None:
    op.execute(SCHEMA)
