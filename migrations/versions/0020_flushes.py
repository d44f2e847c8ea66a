"""The latencies of a running step's flushes, and its flushing in the views' label of a load."""

from alembic import op

revision = "0020"
down_revision = "0019"

SCHEMA = r"""
ALTER TABLE live_seconds ADD flush_counts bytea NOT NULL DEFAULT '';
ALTER TABLE live_seconds ALTER flush_counts SET STORAGE EXTERNAL;

CREATE OR REPLACE FUNCTION reporting._load(params jsonb, swept jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN nullif(concat_ws(' ',
    params->>'rw',
    (params->>'rwmixread') || '/' || 100 - (params->>'rwmixread')::int,
    reporting._value('bs', params->>'bs'),
    'qd' || (params->>'iodepth'),
    reporting._settings(
        CASE WHEN params->>'numjobs' = '1' THEN params - 'numjobs' ELSE params END,
        (swept || '["numjobs", "rate_iops", "rate", "total_iops"]'
         || (SELECT coalesce(jsonb_agg(key), '[]') FROM jsonb_each_text(params)
             WHERE key ~ '(^|\.)f(data)?sync$' AND value <> '0'))
            - '{rw,rwmixread,bs,iodepth}'::text[])), '');
"""


def upgrade() -> None:
    op.execute(SCHEMA)
