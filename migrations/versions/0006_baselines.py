"""Named baselines, the comparison that gated a campaign, and imported campaigns."""

from alembic import op

revision = "0006"
down_revision = "0005"

SCHEMA = """
CREATE TABLE baselines (
    name         text PRIMARY KEY,
    campaign_id  text NOT NULL REFERENCES campaigns
);

ALTER TABLE campaigns
    ADD baseline_id text,  -- no reference: the comparison outlives the campaign that it names
    ADD comparison json,   -- as it stood when the campaign ended
    ADD imported json;     -- null for a campaign that iofleet ran
CREATE INDEX campaigns_name ON campaigns (name, created_at);
CREATE INDEX campaigns_tags ON campaigns USING gin (tags);
"""


def upgrade() -> None:
    op.execute(SCHEMA)
