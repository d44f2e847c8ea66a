"""Campaigns from archives: they ran on another fleet, whose hosts and workers have no rows here."""

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
ALTER TABLE campaigns
    ADD restored boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT restored_never_runs CHECK (NOT (restored AND status IN ('queued', 'running')));

-- Without a host, worker_id only names one of the campaign's members.
ALTER TABLE assignments
    DROP CONSTRAINT assignments_worker_id_fkey,
    ALTER host_id DROP NOT NULL;

ALTER TABLE recordings
    ALTER host_id DROP NOT NULL,
    ADD host_name text,
    ADD CHECK (num_nonnulls(host_id, host_name) = 1);
"""


def _rate(devices: str, counter: str) -> str:
    return f"(SELECT sum((value->'{counter}')::float8) FROM jsonb_each(b.doc->'{devices}')) / b.s"


HOST_COUNTERS = f"""
CREATE OR REPLACE VIEW reporting.host_counters AS
SELECT r.campaign_id, coalesce(h.name, r.host_name) AS host, to_timestamp(s.end_at) AS time,
       (SELECT avg(v::float8) FROM jsonb_array_elements(b.doc->'busy_pct') v) AS cpu_busy_pct,
       (SELECT max(v::float8) FROM jsonb_array_elements(b.doc->'busy_pct') v) AS busiest_cpu_pct,
       (SELECT avg(v::float8) FROM jsonb_array_elements(b.doc->'steal_pct') v) AS cpu_steal_pct,
       (b.doc->>'available_memory_bytes')::bigint AS available_memory_bytes,
       {_rate("drives", "read_ios")} AS drive_read_iops,
       {_rate("drives", "write_ios")} AS drive_write_iops,
       {_rate("drives", "read_bytes")} AS drive_read_bytes_per_s,
       {_rate("drives", "write_bytes")} AS drive_write_bytes_per_s,
       {_rate("nics", "received_bytes")} AS received_bytes_per_s,
       {_rate("nics", "sent_bytes")} AS sent_bytes_per_s
FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id
     JOIN host_samples s ON s.recording_id = r.id,
     LATERAL (SELECT doc, nullif(s.end_at - (doc->'start_at')::float8, 0) AS s
              FROM (SELECT reporting._readable(s.body) AS doc OFFSET 0) parsed) b
"""


def upgrade() -> None:
    op.execute(SCHEMA)
    op.execute(HOST_COUNTERS)
