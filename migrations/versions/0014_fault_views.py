"""Each second's lag behind a set rate, and the hosts' actions in the views."""

from alembic import op

revision = "0014"
down_revision = "0013"


def _moment(command: str, edge: str) -> str:
    return f"to_timestamp((r.doc #>> '{{{command},{edge}_at}}')::float8)"


# Without the commands' output: whoever opens a dashboard has no token of ours.
ACTIONS = f"""
CREATE VIEW reporting.actions AS
SELECT a.campaign_id, a.step_id, s.step_number, s.kind, s.test, s.verdict,
       a.role, a.name AS action, a.host, a.affects, r.doc->>'refusal' AS refusal,
       {_moment("do", "start")} AS began_at, {_moment("do", "end")} AS done_at,
       r.doc #>> '{{do,error}}' AS error,
       {_moment("undo", "start")} AS undo_began_at, {_moment("undo", "end")} AS undo_done_at,
       r.doc #>> '{{undo,error}}' AS undo_error,
       to_timestamp(a.healed_at) AS healed_at, a.settled,
       to_timestamp(a.released_at) AS released_at
FROM action_runs a JOIN reporting.steps s USING (campaign_id, step_id),
     LATERAL (SELECT reporting._readable(a.result) AS doc OFFSET 0) r
"""
SERIES = """
CREATE OR REPLACE VIEW reporting.series AS
SELECT s.campaign_id, s.step_id, s.step_number, s.kind, s.test, s.verdict,
       r.scope, nullif(r.host, '') AS host, CASE WHEN r.scope = 'worker' THEN r.name END AS worker,
       to_timestamp(r.start_at + v.n - 1) AS time,
       v.workers, v.iops, v.read_iops, v.write_iops, v.bytes_per_s, v.mean_us, v.p50_us, v.p99_us,
       s.scope AS step_scope, v.errors, v.lag_s
FROM reporting.steps s JOIN series r ON r.step_id = s.step_id,
     unnest(r.workers, r.iops, r.read_iops, r.write_iops, r.bytes_per_s,
            r.mean_us, r.p50_us, r.p99_us, r.errors, r.lag_s) WITH ORDINALITY
         v (workers, iops, read_iops, write_iops, bytes_per_s,
            mean_us, p50_us, p99_us, errors, lag_s, n)
"""


def upgrade() -> None:
    op.execute("ALTER TABLE series ADD lag_s real[]")
    op.execute(ACTIONS)
    op.execute(SERIES)
