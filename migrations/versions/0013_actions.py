"""The actions that hosts offer, and their runs as a step's hooks and faults."""

from alembic import op

revision = "0013"
down_revision = "0012"

SCHEMA = """
ALTER TABLE hosts ADD actions json NOT NULL DEFAULT '[]';
ALTER TABLE hosts ADD back_end text;  -- the kind that its workers file names

CREATE TABLE action_runs (
    id           text PRIMARY KEY,  -- random, since an agent's records outlive a database
    campaign_id  text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    step_id      text NOT NULL REFERENCES steps ON DELETE CASCADE,
    role         text NOT NULL CHECK (role IN ('before', 'fault', 'after')),
    turn         integer NOT NULL,  -- its place among the step's of that role
    name         text NOT NULL,
    host         text NOT NULL,
    host_id      bigint REFERENCES hosts,  -- null if no agent was ever to run it here
    affects      text[] NOT NULL,
    has_undo     boolean NOT NULL,
    timeout_s    float8 NOT NULL,
    start_at     float8 NOT NULL,
    start_by_at  float8 NOT NULL,
    hold_s       float8 NOT NULL,
    taken_by     text,    -- the agent instance that was handed it
    called_off_at  float8,
    result       json,
    revision     bigint NOT NULL DEFAULT -1,  -- of the result
    settled      boolean NOT NULL DEFAULT false,
    released_at  float8,  -- when somebody gave their word that it has been put back
    healed_at    float8,
    UNIQUE (step_id, role, turn, host)
);
CREATE INDEX action_runs_campaign ON action_runs (campaign_id);
CREATE INDEX action_runs_open ON action_runs (host_id) WHERE NOT settled;

-- I/Os that failed. A series has them only if its step has faults.
ALTER TABLE samples ADD errors bigint NOT NULL DEFAULT 0;
ALTER TABLE series ADD errors real[];
"""


def upgrade() -> None:
    op.execute(SCHEMA)
