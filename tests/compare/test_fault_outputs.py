"""A step's faults and failed actions in the terminal, JUnit, Markdown and CSV."""

import csv
import io

from iofleet.cli.result_tables import show_campaign
from iofleet.compare.outcome import campaign_outcome
from iofleet.model.result import CampaignDocument
from iofleet.render import junit, markdown, spreadsheet
from tests.compare.test_outcomes import campaign, gate, step

AT = "2026-01-31T02:14:07Z"


def period(from_s, to_s, iops, due_us):
    latencies = {"latency_us": {"mean": 200, "p99": 900}, "due_latency_us": {"p99": due_us}}
    return {"from_s": from_s, "to_s": to_s, "iops": iops} | latencies


def result():
    fault = {
        **{"text": "stop-osd", "host": "node2", "offset_s": 30, "undone_s": 60, "errors": 2},
        **{"baseline_iops": 5000, "lowest_iops": 500, "dip_pct": 90, "longest_pause_s": 3.21},
        **{"recovery_s": 65, "disturbed_s": [[0, 4], [62, 65]], "unhealed_s": 390},
        "before": period(0, 30, 5000, 950),
        "during": period(30, 95, 4990, 3.1e6),
    }
    undo = {
        "start_at": AT,
        "end_at": AT,
        "error": "exit code 1",
        "output": "a\n[red]\x1b[2Jno unit",
    }
    action = {"name": "stop-osd", "host": "node2", "role": "fault", "refusal": None, "do": None}
    action |= {"undo": undo, "healed_at": None, "settled": False}
    refused = action | {"role": "after", "name": "snap", "undo": None, "refusal": "too late"}
    held = gate("fail", "fail")
    held["expectations"][0] |= {"bound": "healed <= 5m", "metric": "healed"}
    held["expectations"][0] |= {"measured": None, "at_least": 390}
    own = step() | {"events": [fault], "actions": [action, refused]}
    return CampaignDocument(**campaign(steps=[own], gate=held))


def test_the_terminal_shows_each_fault_its_periods_and_what_failed(capsys):
    show_campaign(result())
    shown = " ".join(capsys.readouterr().out.split())
    for words in (
        "stop-osd on node2 at 30 s, undone after 60 s",
        "IOPS dipped by 90%, from 5,000 to 500 longest pause: 3.2 s",
        "recovered after 65 s (disturbed 0–4 s, 62–65 s)",
        "the back end had not healed after 390 s 2 I/O errors",
        "during 30–95 s 4,990 200 µs 900 µs – – 3.10 s",
        "The undo of the fault stop-osd on node2 failed: exit code 1 a [red]\ufffd[2Jno unit",
        "The after hook snap on node2 was refused: too late",
        "expected healed <= 5m, at least 390 s, with no end seen (fail)",
    ):
        assert words in shown


def test_the_files_have_the_figures():
    found = result()
    outcome = campaign_outcome(found)
    assert "recovered after 65 s" in junit.of_campaign(found, outcome)
    assert "| 90% | 3.2 s | 65 s | not healed | 2 |" in markdown.of_campaign(found, outcome)
    (row,) = csv.DictReader(io.StringIO(spreadsheet.of_campaign(found, outcome)))
    assert (row["fault1_recovery_s"], row["fault1_healed_s"]) == ("65.0", "")
