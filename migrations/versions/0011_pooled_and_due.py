"""Adds columns to the views: a point's pooled percentiles, due latencies and set rates."""

from alembic import op

revision = "0011"
down_revision = "0010"

# This follows contract/histogram.py and analysis/histograms.py, and a test holds it to them.
POOLED = """
CREATE FUNCTION reporting._counts(histograms jsonb) RETURNS TABLE (bucket integer, ios bigint)
LANGUAGE sql IMMUTABLE BEGIN ATOMIC
    -- A row for each byte of each count.
    SELECT get_byte(b, 0) + 256 * get_byte(b, 1) + i / get_byte(b, 2),
           get_byte(b, 3 + i)::bigint << 8 * mod(i, get_byte(b, 2))
    FROM (SELECT decode(value, 'base64') AS b FROM jsonb_each_text(nullif(histograms, 'null'))
          OFFSET 0) packed, generate_series(0, length(b) - 4) i
    WHERE get_byte(b, 3 + i) > 0;
END;

CREATE FUNCTION reporting._percentiles(runs jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT
COST 10000 RETURN (
    WITH shares AS MATERIALIZED (
        SELECT bucket, sum(sum(ios)) OVER (ORDER BY bucket) AS within, sum(sum(ios)) OVER () AS ios
        FROM jsonb_array_elements(runs) run, reporting._counts(run) GROUP BY bucket
    )
    SELECT jsonb_object_agg('p' || percent, CASE WHEN bucket < 128 THEN bucket
        ELSE (129 + 2 * mod(bucket, 64))::bigint << bucket / 64 - 2 END / 1000.0)
    FROM unnest(ARRAY[50, 99, 99.9]) percent,
         LATERAL (SELECT min(bucket) AS bucket FROM shares WHERE 100 * within >= percent * ios) b)
"""
_PERCENTILES = ("p50", "p99", "p99.9")
_RATE = ", ".join(
    f"(r.doc #>> '{{rate,{name}}}')::float8 AS {name}"
    for name in ("asked_iops", "delivered_pct", "max_lag_s")
)


def _column(name: str) -> str:
    return f"{name.replace('.', '_')}_us"


def _due(measurement: str) -> str:
    paths = {
        f"due_{_column(name)}": f"total,due_latency_us,{name}"
        for name in ("mean", "p50", "p95", "p99", "p99.9", "p99.99", "max")
    } | {
        f"{way}_due_{name}_us": f"{way},due_latency_us,{name}"
        for way in ("read", "write")
        for name in ("mean", "p99")
    }
    return ", ".join(f"({measurement} #>> '{{{at}}}')::float8 AS {n}" for n, at in paths.items())


def _pooled(prefix: str) -> str:
    """A single run may be an import, which has percentiles and no histogram."""
    return ", ".join(
        f"CASE WHEN repeats = 1 THEN worst_{prefix}{_column(name)}"
        f" ELSE ({prefix}pooled.doc->>'{name}')::float8 END AS {prefix}{_column(name)}"
        for name in _PERCENTILES
    )


def _curve_points(released: str) -> str:
    """What one run lacks is unknown of them all, as in analysis/repeats.py."""
    worst = ", ".join(f"max(due_{_column(n)}) AS worst_due_{_column(n)}" for n in _PERCENTILES)
    return f"""
        SELECT p.*, {_pooled("")}, runs.due_mean_us, {_pooled("due_")},
               runs.asked_iops, runs.delivered_pct
        FROM ({released}) p, LATERAL (
            SELECT CASE WHEN every(ios IS NOT DISTINCT FROM 0 OR EXISTS (
                            SELECT FROM jsonb_each_text(r.doc->'histograms') WHERE value <> ''))
                        AND count(DISTINCT r.doc #> '{{measurement,total,percentiles_of}}') < 2
                        THEN jsonb_agg(r.doc->'histograms') END AS histograms,
                   CASE WHEN every(ios = 0 OR due_mean_us IS NOT NULL)
                        THEN jsonb_agg(r.doc->'due_histograms') END AS due_histograms,
                   CASE WHEN every(ios = 0 OR due_mean_us IS NOT NULL)
                        THEN sum(due_mean_us * due.n) / nullif(sum(due.n), 0) END
                       AS due_mean_us,
                   {worst}, avg(asked_iops) AS asked_iops, avg(delivered_pct) AS delivered_pct
            FROM reporting.steps s JOIN steps raw ON raw.id = s.step_id,
                 LATERAL (SELECT reporting._readable(raw.summary) AS doc OFFSET 0) r,
                 -- With the I/Os that were still owed at the end.
                 LATERAL (SELECT CASE WHEN repeats = 1 THEN 1 ELSE (
                     SELECT sum(c.ios) FROM reporting._counts(r.doc->'due_histograms') c
                 ) END::float8 AS n OFFSET 0) due
            WHERE s.step_id = ANY(p.step_ids)
        ) runs,
        LATERAL (SELECT CASE WHEN repeats > 1 THEN reporting._percentiles(histograms) END
                     AS doc OFFSET 0) pooled,
        LATERAL (SELECT CASE WHEN repeats > 1 THEN reporting._percentiles(due_histograms) END
                     AS doc OFFSET 0) due_pooled
    """


def upgrade() -> None:
    scripts = op.get_context().script
    assert scripts is not None
    views = scripts.get_revision("0004").module.VIEWS
    op.execute(POOLED)
    for name, columns in {
        "steps": _due("r.doc->'measurement'") + f", {_RATE}",
        "host_results": _due("h"),
        "worker_results": _due("w"),
        "group_results": _due("g.value"),
    }.items():
        selected, sources = views[name].split("FROM", 1)
        op.execute(
            f"CREATE OR REPLACE VIEW reporting.{name} AS {selected}, {columns} FROM {sources}"
        )
    points = _curve_points(views["curve_points"])
    op.execute(f"CREATE OR REPLACE VIEW reporting.curve_points AS {points}")
