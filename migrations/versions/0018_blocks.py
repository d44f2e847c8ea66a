"""Workers' samples in blocks of one host, with the totals and seconds that are summed from them."""

from alembic import op

revision = "0018"
down_revision = "0017"

SCHEMA = """
-- Laid out as in store/block_format.py.
CREATE TABLE blocks (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    step_id     text NOT NULL REFERENCES steps ON DELETE CASCADE,
    host        text NOT NULL,
    start_at    float8 NOT NULL,
    end_at      float8 NOT NULL,
    irregular   boolean NOT NULL,  -- it has a sample that is late or of a bunch
    packed      boolean NOT NULL DEFAULT false,
    numbers     bytea NOT NULL,
    histograms  bytea NOT NULL,
    merged      bytea,
    seconds     bytea,
    CHECK (num_nonnulls(merged, seconds) = CASE WHEN packed THEN 2 ELSE 0 END)
) WITH (toast_tuple_target = 8160);
-- Most are replaced within a minute, so compressing them would only cost time.
ALTER TABLE blocks ALTER numbers SET STORAGE EXTERNAL, ALTER histograms SET STORAGE EXTERNAL,
    ALTER merged SET STORAGE EXTERNAL, ALTER seconds SET STORAGE EXTERNAL;
CREATE INDEX blocks_host ON blocks (step_id, host, packed);
CREATE INDEX blocks_time ON blocks (step_id, end_at);

DROP TABLE tallies;
CREATE TABLE tallies (
    assignment_id  bigint PRIMARY KEY REFERENCES assignments ON DELETE CASCADE,
    next_sequence  bigint NOT NULL,
    gaps           bigint[] NOT NULL,  -- the first and the stop of each run that has not come
    start_at       float8 NOT NULL,    -- of its first sample
    totals         bytea               -- as in analysis/running_totals.py; null if not known
) WITH (fillfactor = 50);

CREATE TABLE live_seconds (
    step_id  text NOT NULL REFERENCES steps ON DELETE CASCADE,
    second   bigint NOT NULL,
    sums     bytea NOT NULL,
    counts   bytea NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE live_seconds ALTER counts SET STORAGE EXTERNAL;
CREATE INDEX ON live_seconds (step_id, second);

ALTER TABLE series ADD trim_iops real[], ADD flush_iops real[];
ALTER TABLE assignments ADD trim_histogram bytea, ADD flush_histogram bytea;

-- A worker may run several of a mixed load's groups at once.
ALTER TABLE assignments DROP CONSTRAINT assignments_step_id_worker_id_key;
CREATE UNIQUE INDEX assignments_step ON assignments (step_id, worker_id, coalesce(group_name, ''));
"""

_NUMBERS = """start_at end_at own_s cpu_ms read_ios read_bytes read_latency_ns
    write_ios write_bytes write_latency_ns errors 0 0 0 0 0 0"""
_LENGTHS = "length(read_histogram) length(write_histogram) 0 0"
_ROW = " || ".join(
    [
        "int8send(assignment_id) || int4send(sequence) || boolsend(ramping)",
        *(f"float8send({number})" for number in _NUMBERS.split()),
        *(f"int2send({length}::int2)" for length in _LENGTHS.split()),
    ]
)
# A campaign from an archive names its hosts only among its members.
SAMPLES = f"""
INSERT INTO blocks (step_id, host, start_at, end_at, irregular, numbers, histograms)
SELECT step_id, coalesce(h.name, (
           SELECT member->>'host' FROM campaigns c,
               jsonb_array_elements(reporting._readable(c.members)) member
           WHERE c.id = a.campaign_id AND member->>'id' = a.worker_id::text LIMIT 1), ''),
       b.start_at, b.end_at, true, b.numbers, b.histograms
FROM assignments a LEFT JOIN hosts h ON h.id = a.host_id, LATERAL (
    SELECT min(start_at) AS start_at, max(end_at) AS end_at,
           string_agg({_ROW}, '' ORDER BY sequence) AS numbers,
           string_agg(read_histogram || write_histogram, '' ORDER BY sequence) AS histograms
    FROM samples WHERE assignment_id = a.id GROUP BY sequence / 600) b
WHERE step_id IS NOT NULL;

INSERT INTO tallies (assignment_id, next_sequence, gaps, start_at)
SELECT assignment_id, max(sequence) + 1,
       coalesce(string_to_array(string_agg(due || ',' || sequence, ',' ORDER BY sequence)
                                    FILTER (WHERE due < sequence), ','), '{{}}')::bigint[],
       min(start_at)
FROM (SELECT assignment_id, sequence::bigint, start_at,
             lag(sequence::bigint, 1, -1::bigint)
                 OVER (PARTITION BY assignment_id ORDER BY sequence) + 1 AS due
      FROM samples) numbered
GROUP BY assignment_id;

DROP TABLE samples;

-- Their next poll tells them to upgrade.
UPDATE hosts SET instance = 'outdated' WHERE instance IS NOT NULL;
"""

SERIES = """
CREATE OR REPLACE VIEW reporting.series AS
SELECT s.campaign_id, s.step_id, s.step_number, s.kind, s.test, s.verdict,
       r.scope, nullif(r.host, '') AS host, CASE WHEN r.scope = 'worker' THEN r.name END AS worker,
       to_timestamp(r.start_at + v.n - 1) AS time,
       v.workers, v.iops, v.read_iops, v.write_iops, v.bytes_per_s, v.mean_us, v.p50_us, v.p99_us,
       s.scope AS step_scope, v.errors, v.lag_s, v.trim_iops, v.flush_iops
FROM reporting.steps s JOIN series r ON r.step_id = s.step_id,
     unnest(r.workers, r.iops, r.read_iops, r.write_iops, r.bytes_per_s, r.mean_us, r.p50_us,
            r.p99_us, r.errors, r.lag_s, r.trim_iops, r.flush_iops) WITH ORDINALITY
         v (workers, iops, read_iops, write_iops, bytes_per_s,
            mean_us, p50_us, p99_us, errors, lag_s, trim_iops, flush_iops, n)
"""

# Trims and flushes are no part of the total whose percentiles are pooled.
COUNTS = """
CREATE OR REPLACE FUNCTION reporting._counts(histograms jsonb)
RETURNS TABLE (bucket integer, ios bigint) LANGUAGE sql IMMUTABLE BEGIN ATOMIC
    -- A row for each byte of each count.
    SELECT get_byte(b, 0) + 256 * get_byte(b, 1) + i / get_byte(b, 2),
           get_byte(b, 3 + i)::bigint << 8 * mod(i, get_byte(b, 2))
    FROM (SELECT decode(value, 'base64') AS b FROM jsonb_each_text(nullif(histograms, 'null'))
          WHERE key NOT IN ('trim', 'flush') OFFSET 0) packed, generate_series(0, length(b) - 4) i
    WHERE get_byte(b, 3 + i) > 0;
END
"""


def upgrade() -> None:
    for statements in (SCHEMA, SAMPLES, SERIES, COUNTS):
        op.execute(statements)
