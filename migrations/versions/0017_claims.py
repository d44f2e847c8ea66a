"""Which orchestrator does a campaign's slow work, and the hash and number of its members."""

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
    ADD members_hash bigint GENERATED ALWAYS AS (hashtextextended(members::text, 0)) STORED,
    ADD member_count integer GENERATED ALWAYS AS (json_array_length(members)) STORED;
"""


def upgrade() -> None:
    op.execute(SCHEMA)
