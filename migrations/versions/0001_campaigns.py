"""Tokens, the fleet, campaigns and their samples.

Columns that end in _at or _until are seconds since the epoch on the database's clock, which is
the one clock that every orchestrator and agent shares.
"""

from alembic import op

revision = "0001"
down_revision = None

SCHEMA = """
CREATE FUNCTION epoch_now() RETURNS float8 LANGUAGE sql VOLATILE
    AS 'SELECT extract(epoch FROM clock_timestamp())::float8';

CREATE TABLE tokens (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest      bytea NOT NULL UNIQUE,
    role        text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin', 'agent')),
    name        text NOT NULL,
    created_at  float8 NOT NULL DEFAULT epoch_now(),
    revoked_at  float8
);

CREATE TABLE hosts (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text NOT NULL UNIQUE,
    cluster     text NOT NULL,
    token_id    bigint NOT NULL REFERENCES tokens,
    instance    text,  -- null once the agent has left
    version     text NOT NULL,
    transient   boolean NOT NULL,
    seen_at     float8 NOT NULL DEFAULT epoch_now(),
    retired_at  float8
);

CREATE TABLE workers (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host_id       bigint NOT NULL REFERENCES hosts,
    name          text NOT NULL,
    facts         jsonb NOT NULL,
    inspected_at  float8 NOT NULL DEFAULT epoch_now(),
    retired_at    float8,
    UNIQUE (host_id, name)
);

CREATE TABLE campaigns (
    id               text PRIMARY KEY,
    name             text NOT NULL,
    version          text NOT NULL,  -- of iofleet
    source           text NOT NULL,  -- the spec as it was submitted
    spec             json NOT NULL,
    members          json NOT NULL,
    clusters         text[] NOT NULL,
    notes            json NOT NULL,
    status           text NOT NULL DEFAULT 'queued'
                     CHECK (status IN ('queued', 'running', 'completed', 'failed', 'cancelled')),
    error            text,
    refused          boolean NOT NULL DEFAULT false,
    inspected        boolean NOT NULL DEFAULT false,
    token_id         bigint REFERENCES tokens,
    idempotency_key  text,
    request_digest   bytea,
    created_at       float8 NOT NULL DEFAULT epoch_now(),
    queued_at        float8 NOT NULL DEFAULT epoch_now(),
    started_at       float8,
    cancelled_at     float8,
    finished_at      float8,
    UNIQUE (token_id, idempotency_key)
);
CREATE INDEX campaigns_active ON campaigns (queued_at) WHERE status IN ('queued', 'running');
CREATE INDEX campaigns_newest ON campaigns (created_at);

CREATE TABLE leases (
    cluster      text PRIMARY KEY,
    campaign_id  text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    held_until   float8 NOT NULL
);

CREATE TABLE steps (
    id               text PRIMARY KEY,
    campaign_id      text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    number           integer NOT NULL,
    attempt          integer NOT NULL,
    plan             json NOT NULL,
    shape            json NOT NULL,
    status           text NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'completed', 'incomplete', 'failed', 'cancelled')),
    error            text,
    started_at       float8 NOT NULL,
    loaded_at        float8,
    rounds           float8[] NOT NULL DEFAULT '{}',  -- the IOPS of an automatic warm-up
    warmed_at        float8,
    window_start_at  float8,
    stopped_at       float8,
    finished_at      float8,
    summary          json,
    breakdown        json,
    UNIQUE (campaign_id, number)
);
CREATE UNIQUE INDEX steps_one_running ON steps (campaign_id) WHERE status = 'running';

CREATE TABLE assignments (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    campaign_id  text REFERENCES campaigns ON DELETE CASCADE,
    step_id      text REFERENCES steps ON DELETE CASCADE,  -- null for an inspection
    worker_id    bigint NOT NULL REFERENCES workers,
    host_id      bigint NOT NULL REFERENCES hosts,
    action       text NOT NULL,
    body         json NOT NULL,
    group_name   text,
    delay_s      float8 NOT NULL,
    start_by_at  float8,  -- null until its group's turn comes
    taken_by     text,    -- the agent instance that was handed it
    stopped      boolean NOT NULL DEFAULT false,
    busy_until   float8,  -- its I/O may go on until then
    first_at     float8,
    last_at      float8,
    outcome      json,
    presumed     boolean NOT NULL DEFAULT false,  -- the outcome is ours: the agent gave none
    UNIQUE (step_id, worker_id)
);
-- So that a spool that was meant for another database names none of these assignments.
SELECT setval(pg_get_serial_sequence('assignments', 'id'), 1 + (random() * 1e15)::bigint);
CREATE INDEX assignments_open ON assignments (host_id) WHERE outcome IS NULL OR presumed;
CREATE INDEX assignments_campaign ON assignments (campaign_id, step_id);
CREATE INDEX assignments_busy ON assignments (campaign_id) WHERE busy_until IS NOT NULL;

CREATE TABLE events (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    campaign_id  text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    at           float8 NOT NULL DEFAULT epoch_now(),
    text         text NOT NULL
);
CREATE INDEX events_campaign ON events (campaign_id, at);

CREATE TABLE recordings (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    campaign_id  text NOT NULL REFERENCES campaigns ON DELETE CASCADE,
    host_id      bigint NOT NULL REFERENCES hosts,
    before       json,
    after        json,
    stopped_at   float8
);
SELECT setval(pg_get_serial_sequence('recordings', 'id'), 1 + (random() * 1e15)::bigint);
CREATE UNIQUE INDEX recordings_one_running ON recordings (host_id) WHERE stopped_at IS NULL;
CREATE INDEX recordings_campaign ON recordings (campaign_id);

CREATE TABLE host_samples (
    recording_id  bigint NOT NULL REFERENCES recordings ON DELETE CASCADE,
    end_at        float8 NOT NULL,
    body          json NOT NULL,
    PRIMARY KEY (recording_id, end_at)
);

CREATE TABLE samples (
    assignment_id     bigint NOT NULL REFERENCES assignments ON DELETE CASCADE,
    start_at          float8 NOT NULL,
    end_at            float8 NOT NULL,
    own_s             float8 NOT NULL,
    cpu_ms            bigint NOT NULL,
    read_ios          bigint NOT NULL,
    read_bytes        bigint NOT NULL,
    read_latency_ns   float8 NOT NULL,
    write_ios         bigint NOT NULL,
    write_bytes       bigint NOT NULL,
    write_latency_ns  float8 NOT NULL,
    sequence          integer NOT NULL,
    ramping           boolean NOT NULL,  -- not all of its jobs had begun
    read_histogram    bytea NOT NULL,
    write_histogram   bytea NOT NULL,
    PRIMARY KEY (assignment_id, sequence)
);
"""


def upgrade() -> None:
    op.execute(SCHEMA)
