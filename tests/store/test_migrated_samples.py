"""Samples that the released schema held as rows."""

from pathlib import Path

import psycopg
import pytest
from psycopg.rows import dict_row

from iofleet.engine import agents
from iofleet.engine.series import step_series
from iofleet.errors import ConflictError
from iofleet.store import running_totals, samples
from iofleet.store.database import backup
from iofleet.store.database.embedded import embedded_postgres
from iofleet.store.database.migrate import migrate
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Poll

RELEASED = Path(__file__).parents[1] / "data/databases/0010-release.dump"
READ, WRITE = histogram.pack([1, 300], 700), histogram.pack([7], 900)
# Its agent was lost, and samples 3 and 4 never came.
RAW = """
    INSERT INTO samples (assignment_id, sequence, start_at, end_at, own_s, cpu_ms, ramping,
        read_ios, read_bytes, read_latency_ns, read_histogram,
        write_ios, write_bytes, write_latency_ns, write_histogram)
    SELECT %s, n, 1e9 + n, 1e9 + n + 1, 1, n, false, 301, 4096, 5e6, %s, 7, 512, 6e6, %s
    FROM generate_series(0, 699) n WHERE n NOT IN (3, 4)
"""


def test_they_become_blocks_and_the_old_agent_is_told_to_upgrade(tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "migrate", lambda _url: None)
    with embedded_postgres(tmp_path / "postgres") as url:
        backup.restore(url, RELEASED)
        with psycopg.connect(url, row_factory=dict_row) as db:
            old = db.execute(
                """
                SELECT a.id, campaign_id, step_id, h.name, token_id FROM assignments a
                JOIN hosts h ON h.id = host_id WHERE action = 'load' ORDER BY a.id
                """
            ).fetchone()
            db.execute("DELETE FROM samples")
            db.execute(RAW, (old["id"], READ, WRITE))
            db.execute("UPDATE hosts SET instance = 'running'")
            db.execute("UPDATE tokens SET revoked_at = NULL")
        migrate(url)
        with psycopg.connect(url, row_factory=dict_row) as db:
            own = samples.of_host(db, old["step_id"], old["name"]).loads[old["id"]]
            whole = own.whole()
            assert whole.table[3].tolist() == [
                *(1e9 + 5, 1e9 + 6, 1, 5, 301, 4096, 5e6, 7, 512, 6e6),
                *[0] * 7,
            ]
            assert (whole.read.packed, whole.write.packed) == ([READ] * 698, [WRITE] * 698)
            assert not own.contiguous
            (received,) = running_totals.load(db, [old["id"]]).received
            assert (received.next_sequence, received.gaps) == (700, [3, 5])
            series = step_series(db, old["campaign_id"], old["step_id"]).cluster
            assert series.iops[:6] == [308, 308, 308, None, None, 308]
            asked = agents.OrdersRequest(old["token_id"], Poll(old["name"], "running", [], []))
            with pytest.raises(ConflictError, match=f"the agent on {old['name']} is of an earlier"):
                agents.orders_for(db, [asked])
