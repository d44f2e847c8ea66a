"""The back end's readings, and each step's scope and write amplification, in the views."""

from alembic import op

revision = "0012"
down_revision = "0011"

_FIGURES = ", ".join(
    f"(v #>> '{{figures,{name}}}')::float8 AS {name}"
    for name in (
        "degraded_objects",
        "misplaced_objects",
        "recovery_bytes_per_s",
        "scrubbing_parts",
        "read_iops",
        "write_iops",
    )
)
# Most samples have no reading, and the pattern spares their parsing.
READINGS = rf"""
CREATE VIEW reporting.back_end_readings AS
SELECT r.campaign_id, coalesce(h.name, r.host_name) AS host,
       f.doc->>'kind' AS back_end, f.doc->>'id' AS back_end_id,
       to_timestamp((v->>'at')::float8) AS time, v->>'problem' AS problem,
       CASE WHEN v->>'problem' IS NULL THEN coalesce(v->'conditions', '{{}}') END AS conditions,
       {_FIGURES}
FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id,
     LATERAL (SELECT reporting._readable(r.before)->'back_end' AS doc OFFSET 0) f,
     LATERAL (SELECT reporting._readable(back_end) AS readings FROM host_blocks
              WHERE recording_id = r.id AND back_end IS NOT NULL
              UNION ALL
              SELECT reporting._readable(body)->'back_end' FROM host_samples
              WHERE recording_id = r.id AND body::text ~ '"back_end":\s*\[\s*[{{]') stored,
     jsonb_array_elements(stored.readings) v
"""
_OF_STEP = """r.doc->>'scope' AS scope,
    (r.doc #>> '{derived,write_amplification}')::float8 AS write_amplification"""
_RUNS = "FROM reporting.steps s WHERE s.step_id = ANY(p.step_ids)"
# What one run lacks is unknown of them all, and a point speaks for no more than each run does.
_OF_POINT = f"""
    (SELECT CASE WHEN bool_or(scope = 'volume') THEN 'volume'
                 WHEN every(scope IS NOT DISTINCT FROM 'drives') THEN 'drives' END {_RUNS})
        AS scope,
    (SELECT CASE WHEN every(write_amplification * write_bytes_per_s IS NOT NULL)
                 THEN sum(write_amplification * write_bytes_per_s)
                      / nullif(sum(write_bytes_per_s), 0) END {_RUNS})
        AS write_amplification"""


def upgrade() -> None:
    scripts = op.get_context().script
    assert scripts is not None
    views, pooled = scripts.get_revision("0004").module.VIEWS, scripts.get_revision("0011").module
    op.execute("ALTER TABLE host_blocks ADD back_end json")
    op.execute(READINGS)
    for name, columns in {
        "steps": pooled._due("r.doc->'measurement'") + f", {pooled._RATE}, {_OF_STEP}",
        "host_results": pooled._due("h") + ", s.scope",
        "worker_results": pooled._due("w") + ", s.scope",
        "group_results": pooled._due("g.value") + ", s.scope",
        # Its `scope` is the level of the row.
        "series": "s.scope AS step_scope",
    }.items():
        selected, sources = views[name].split("FROM", 1)
        op.execute(
            f"CREATE OR REPLACE VIEW reporting.{name} AS {selected}, {columns} FROM {sources}"
        )
    points = pooled._curve_points(views["curve_points"])
    wider = f"SELECT p.*, {_OF_POINT} FROM ({points}) p"
    op.execute(f"CREATE OR REPLACE VIEW reporting.curve_points AS {wider}")
