"""The addresses that are called when a campaign ends, and the calls."""

from alembic import op

revision = "0007"
down_revision = "0006"

SCHEMA = """
CREATE TABLE webhooks (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text NOT NULL,
    url         text NOT NULL,
    secret      text NOT NULL,  -- in the clear, since each call is signed with it
    created_at  float8 NOT NULL DEFAULT epoch_now()
);

CREATE TABLE deliveries (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    webhook_id   bigint NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    campaign_id  text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    body         text NOT NULL,
    status       text NOT NULL DEFAULT 'pending'
                 CHECK (status IN ('pending', 'delivered', 'failed')),
    attempts     integer NOT NULL DEFAULT 0,
    detail       text,
    created_at   float8 NOT NULL DEFAULT epoch_now(),
    tried_at     float8
);
CREATE INDEX deliveries_latest ON deliveries (webhook_id, created_at);
CREATE INDEX deliveries_campaign ON deliveries (campaign_id);
CREATE INDEX deliveries_pending ON deliveries (created_at) WHERE status = 'pending';
"""


def upgrade() -> None:
    op.execute(SCHEMA)
