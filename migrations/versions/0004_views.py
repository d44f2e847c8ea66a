"""The SQL views that dashboards read. They are public: see docs/reference/monitoring.md.

JSON is parsed in lateral subqueries that end in OFFSET 0. That keeps PostgreSQL from parsing a
document again for each column, while a filter on campaign_id or step_id still reaches its index,
and a document that no selected column needs is not parsed at all.
"""

from alembic import op

revision = "0004"
down_revision = "0003"

FUNCTIONS = r"""
CREATE SCHEMA reporting;

-- json keeps escapes that text can't hold (NUL, half a surrogate pair), and then every operator
-- fails on the whole document. They become U+FFFD.
CREATE FUNCTION reporting._readable(document json) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT COST 10000 AS $$
DECLARE
    raw text = document;
BEGIN
    IF strpos(raw, '\u0000') + strpos(raw, '\ud') + strpos(raw, '\uD') > 0 THEN
        raw = regexp_replace(
            replace(raw, '\\', '\u005c'),
            '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..', '\\ufffd', 'gi');
    END IF;
    RETURN raw::jsonb;
END $$;

CREATE FUNCTION reporting._value(option text, value text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN option !~ '(^|\.)bs$' OR value !~ '^[0-9]{1,18}$' THEN value
    WHEN mod(value::bigint, 1048576) = 0 THEN value::bigint / 1048576 || 'M'
    WHEN mod(value::bigint, 1024) = 0 THEN value::bigint / 1024 || 'k'
    ELSE value END;

CREATE FUNCTION reporting._settings(params jsonb, options jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (
    SELECT string_agg(key || '=' || reporting._value(key, value), ' ' ORDER BY key)
    FROM jsonb_each_text(params) WHERE options ? key);

CREATE FUNCTION reporting._load(params jsonb, swept jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN nullif(concat_ws(' ',
    params->>'rw',
    (params->>'rwmixread') || '/' || 100 - (params->>'rwmixread')::int,
    reporting._value('bs', params->>'bs'),
    'qd' || (params->>'iodepth'),
    reporting._settings(
        CASE WHEN params->>'numjobs' = '1' THEN params - 'numjobs' ELSE params END,
        (swept || '["numjobs", "rate_iops", "rate", "total_iops"]')
            - '{rw,rwmixread,bs,iodepth}'::text[])), '');

CREATE FUNCTION reporting._scaling_rank(option text) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN array_position(
    ARRAY['concurrency', 'iodepth', 'numjobs', 'cores', 'worker_count', 'target_count',
          'total_iops', 'rate_iops', 'rate'], split_part(option, '.', -1));
"""


def _figures(measurement: str) -> str:
    def number(*path: str) -> str:
        return f"({measurement} #>> '{{{','.join(path)}}}')::float8"

    columns = {name: number("total", name) for name in ("iops", "bytes_per_s")}
    for name in ("mean", "p50", "p95", "p99", "p99.9", "p99.99", "max"):
        columns[f"{name.replace('.', '_')}_us"] = number("total", "latency_us", name)
    for way in ("read", "write"):
        columns |= {f"{way}_{name}": number(way, name) for name in ("iops", "bytes_per_s")}
        columns |= {f"{way}_{name}_us": number(way, "latency_us", name) for name in ("mean", "p99")}
    listed = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    return f"({measurement} #>> '{{total,ios}}')::bigint AS ios, {listed}"


def _rate(devices: str, counter: str) -> str:
    return f"(SELECT sum((value->'{counter}')::float8) FROM jsonb_each(b.doc->'{devices}')) / b.s"


_OF_STEP = "s.campaign_id, s.step_id, s.step_number, s.kind, s.test, s.verdict"
_BREAKDOWN = "LATERAL (SELECT reporting._readable(raw.breakdown) AS doc OFFSET 0) b"

VIEWS = {
    "campaigns": """
        SELECT id AS campaign_id, name, status, error, refused, clusters, tags,
               version AS iofleet_version, to_timestamp(created_at) AS created_at,
               to_timestamp(started_at) AS started_at, to_timestamp(finished_at) AS finished_at
        FROM campaigns
    """,
    "hosts": """
        SELECT name AS host, cluster, version AS agent_version, to_timestamp(seen_at) AS seen_at,
               to_timestamp(retired_at) AS retired_at
        FROM hosts
    """,
    "events": "SELECT campaign_id, to_timestamp(at) AS time, text FROM events",
    "steps": f"""
        SELECT s.campaign_id, s.id AS step_id, s.number AS step_number, p.doc->>'kind' AS kind,
               p.doc->>'test' AS test, (p.doc->>'repeat')::int AS repeat, s.attempt,
               p.doc->'params' AS params, reporting._load(p.doc->'params', p.doc->'swept') AS load,
               s.status, s.error,
               CASE WHEN s.status <> 'running' THEN coalesce(r.doc->>'verdict', 'invalid') END
                   AS verdict,
               r.doc->>'limit' AS likely_limit,
               to_timestamp(s.started_at) AS started_at,
               to_timestamp(s.window_start_at) AS window_start_at,
               to_timestamp(s.window_start_at + (r.doc->>'window_s')::float8) AS window_end_at,
               to_timestamp(s.finished_at) AS finished_at,
               (r.doc->>'window_s')::float8 AS window_s,
               (r.doc->>'longest_pause_s')::float8 AS longest_pause_s,
               (s.shape->>'workers')::int AS workers_expected,
               (r.doc #>> '{{workers,reported}}')::int AS workers_reported,
               (s.shape->>'targets')::int AS targets, (s.shape->>'in_flight')::bigint AS in_flight,
               {_figures("r.doc->'measurement'")}
        FROM steps s,
             LATERAL (SELECT reporting._readable(s.plan) AS doc OFFSET 0) p,
             LATERAL (SELECT reporting._readable(s.summary) AS doc OFFSET 0) r
    """,
    "checks": f"""
        SELECT {_OF_STEP}, c->>'name' AS check_name, c->>'outcome' AS outcome,
               c->>'detail' AS detail, c->>'waived' AS waived, c->'figures' AS figures
        FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id,
             jsonb_array_elements(reporting._readable(raw.summary)->'checks') c
    """,
    "host_results": f"""
        SELECT {_OF_STEP}, h->>'host' AS host, {_figures("h")}
        FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id, {_BREAKDOWN},
             jsonb_array_elements(b.doc->'hosts') h
    """,
    "worker_results": f"""
        SELECT {_OF_STEP}, w->>'host' AS host, w->>'worker' AS worker,
               w->>'fio_version' AS fio_version, w->>'error' AS error,
               (w->>'counted_s')::float8 AS counted_s,
               (w->>'longest_pause_s')::float8 AS longest_pause_s, {_figures("w")}
        FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id, {_BREAKDOWN},
             jsonb_array_elements(b.doc->'workers') w
    """,
    "group_results": f"""
        SELECT {_OF_STEP}, g.key AS group_name, {_figures("g.value")}
        FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id,
             jsonb_each(nullif(reporting._readable(raw.summary)->'groups', 'null')) g
    """,
    # This follows results/curves.py and Test.curve_axis, and a test holds it to their output.
    # Percentiles of repeats can only be pooled from histograms, so it gives the highest instead.
    "curve_points": """
        SELECT c.id AS campaign_id, points.* FROM campaigns c, LATERAL (
            WITH tests AS MATERIALIZED (
                SELECT t->>'name' AS test, t->>'search' IS NOT NULL AS searched,
                       coalesce(t->>'axis', (
                           SELECT key FROM jsonb_object_keys(t->'sweeps') key
                           WHERE reporting._scaling_rank(key) IS NOT NULL
                           ORDER BY reporting._scaling_rank(key) LIMIT 1)) AS axis
                FROM jsonb_array_elements(reporting._readable(c.spec)->'tests') t
            ), runs AS (
                SELECT s.*, p.doc->'point' AS point, p.doc->'level' AS level, a.axis,
                       reporting._settings(s.params, (p.doc->'swept') - a.axis) AS fixed,
                       bool_or(s.kind = 'measure') OVER (
                           PARTITION BY s.test, p.doc->'point', p.doc->'level') AS confirmed
                FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id JOIN tests USING (test),
                     LATERAL (SELECT reporting._readable(raw.plan) AS doc OFFSET 0) p,
                     LATERAL (SELECT CASE
                         WHEN NOT searched THEN coalesce(tests.axis, p.doc->'swept'->>-1)
                         WHEN s.params->>'ioengine' ~ 'sync|mmap' THEN 'numjobs'
                         ELSE 'iodepth' END AS axis) a
                WHERE s.campaign_id = c.id AND s.kind <> 'prepare' AND s.status = 'completed'
            )
            SELECT test, concat_ws(' ', test, fixed) AS curve, axis,
                   CASE WHEN jsonb_typeof(params->axis) = 'number' THEN (params->axis)::float8 END
                       AS x,
                   (level->>'total_iops')::bigint AS held_to_iops, params, load,
                   count(*)::int AS repeats,
                   (ARRAY['valid', 'suspect', 'invalid'])[
                       max(array_position(ARRAY['valid', 'suspect', 'invalid'], verdict))]
                       AS verdict,
                   avg(iops) AS iops,
                   CASE WHEN every(bytes_per_s IS NOT NULL) THEN avg(bytes_per_s) END
                       AS bytes_per_s,
                   CASE WHEN bool_or(mean_us IS NULL AND iops > 0) THEN NULL
                        WHEN every(ios IS NOT NULL)
                            THEN sum(mean_us * ios) / nullif(sum(ios), 0)::float8
                        ELSE sum(mean_us * iops) / nullif(sum(iops), 0) END AS mean_us,
                   max(p50_us) AS worst_p50_us, max(p99_us) AS worst_p99_us,
                   max(p99_9_us) AS worst_p99_9_us, min(step_number) AS first_step_number,
                   array_agg(step_id ORDER BY step_number) AS step_ids
            FROM runs WHERE kind = 'measure' OR NOT confirmed
            GROUP BY test, point, level, axis, fixed, params, load
        ) points
    """,
    "series": f"""
        SELECT {_OF_STEP}, r.scope, nullif(r.host, '') AS host,
               CASE WHEN r.scope = 'worker' THEN r.name END AS worker,
               to_timestamp(r.start_at + v.n - 1) AS time,
               v.workers, v.iops, v.read_iops, v.write_iops, v.bytes_per_s,
               v.mean_us, v.p50_us, v.p99_us
        FROM reporting.steps s JOIN series r ON r.step_id = s.step_id,
             unnest(r.workers, r.iops, r.read_iops, r.write_iops, r.bytes_per_s,
                    r.mean_us, r.p50_us, r.p99_us) WITH ORDINALITY
                 v (workers, iops, read_iops, write_iops, bytes_per_s, mean_us, p50_us, p99_us, n)
    """,
    "host_counters": f"""
        SELECT r.campaign_id, h.name AS host, to_timestamp(s.end_at) AS time,
               (SELECT avg(v::float8) FROM jsonb_array_elements(b.doc->'busy_pct') v)
                   AS cpu_busy_pct,
               (SELECT max(v::float8) FROM jsonb_array_elements(b.doc->'busy_pct') v)
                   AS busiest_cpu_pct,
               (SELECT avg(v::float8) FROM jsonb_array_elements(b.doc->'steal_pct') v)
                   AS cpu_steal_pct,
               (b.doc->>'available_memory_bytes')::bigint AS available_memory_bytes,
               {_rate("drives", "read_ios")} AS drive_read_iops,
               {_rate("drives", "write_ios")} AS drive_write_iops,
               {_rate("drives", "read_bytes")} AS drive_read_bytes_per_s,
               {_rate("drives", "write_bytes")} AS drive_write_bytes_per_s,
               {_rate("nics", "received_bytes")} AS received_bytes_per_s,
               {_rate("nics", "sent_bytes")} AS sent_bytes_per_s
        FROM recordings r JOIN hosts h ON h.id = r.host_id
             JOIN host_samples s ON s.recording_id = r.id,
             LATERAL (SELECT doc, nullif(s.end_at - (doc->'start_at')::float8, 0) AS s
                      FROM (SELECT reporting._readable(s.body) AS doc OFFSET 0) parsed) b
    """,
}


def upgrade() -> None:
    op.execute(FUNCTIONS)
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW reporting.{name} AS {query}")
