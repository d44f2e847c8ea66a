"""Browser sessions, and the one-time codes that open them."""

from alembic import op

revision = "0002"
down_revision = "0001"

SCHEMA = """
CREATE TABLE sessions (
    digest      bytea PRIMARY KEY,
    kind        text NOT NULL CHECK (kind IN ('cookie', 'code')),
    token_id    bigint NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at  float8 NOT NULL
);
CREATE INDEX sessions_expiry ON sessions (expires_at);
"""


def upgrade() -> None:
    op.execute(SCHEMA)
