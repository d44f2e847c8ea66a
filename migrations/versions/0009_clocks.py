"""What each agent last said of its clock."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("ALTER TABLE hosts ADD clock_ahead_s float8, ADD clock_error_s float8")
