"""Specs that are kept under a name, with their schedules and consents."""

from alembic import op

revision = "0015"
down_revision = "0014"

SCHEMA = """
CREATE TABLE saved_specs (
    name          text PRIMARY KEY,
    text          text NOT NULL,
    baseline      text,
    allow_writes  boolean NOT NULL,
    allow_faults  boolean NOT NULL,
    schedule      json,
    consent       json NOT NULL,
    clusters      text[] NOT NULL,
    token_id      bigint NOT NULL REFERENCES tokens,
    saved_at      float8 NOT NULL DEFAULT epoch_now(),
    next_at       float8,  -- whoever moves it on starts that run
    CHECK ((schedule IS NULL) = (next_at IS NULL))
);

ALTER TABLE campaigns ADD saved_spec text REFERENCES saved_specs ON DELETE SET NULL;
CREATE INDEX campaigns_saved ON campaigns (saved_spec, created_at) WHERE saved_spec IS NOT NULL;
"""


def upgrade() -> None:
    op.execute(SCHEMA)
