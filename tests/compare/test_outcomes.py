"""The exit code, JUnit, the summary, the webhook and the page's banner tell one story."""

import json
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pydantic import ValidationError

from iofleet.cli.client import parsed
from iofleet.cli.following import report
from iofleet.cli.outputs import Files
from iofleet.compare.outcome import campaign_outcome, comparison_outcome
from iofleet.engine.webhooks import webhook_fields
from iofleet.errors import NoAnswerError
from iofleet.model.comparison import Comparison
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.render import findings, junit
from iofleet.web.rendering import templates
from tests.support.evidence import judged

with zipfile.ZipFile(Path(__file__).parents[1] / "data/archives/version-1.zip") as archive:
    STORED = json.loads(archive.read("result.json"))
# The archive is older than these fields.
STORED["steps"] = [{"start_skew_s": None, "files": []} | s for s in STORED["steps"]]
EVERYWHERE = ("command", "junit", "markdown", "webhook", "banner")
SIDE = {"id": "c", "name": "n", "status": "completed", "tags": {}}


def step(kind="measure", verdict="valid", status="completed", attempt=1):
    ending = {"status": status, "verdict": verdict, "checks": [], "rate": None}
    return STORED["steps"][1] | ending | {"id": kind, "kind": kind, "attempt": attempt}


def campaign(**found):
    return STORED | {"steps": [step()], "curves": [], "gate": None, "exit_code": 0} | found


def comparison(outcome, *loads):
    load = {"test": "t", "label": "t", "params": {}, "obstacle": None, "detail": "", "changes": []}
    steps = [load | {"outcome": each, "base_step_ids": [], "new_step_ids": []} for each in loads]
    sides = {"base": SIDE, "new": SIDE, "environment": []}
    return sides | {"outcome": outcome, "detail": "", "steps": steps}


def gate(outcome, *bounds, baseline=None, baseline_id=None):
    bound = {"step_id": "measure", "test": "t", "bound": "b", "metric": "iops", "measured": 1}
    held = [bound | {"outcome": each, "from_due": False} for each in bounds]
    baseline_id = "b" if baseline else baseline_id
    return {
        "outcome": outcome,
        "expectations": held,
        "baseline": baseline,
        "baseline_id": baseline_id,
    }


def code_by(xml):
    root = ElementTree.fromstring(xml)
    return 3 if int(root.get("errors")) else 1 if int(root.get("failures")) else 0


def code_in(text):
    return int(re.search(r"\(exit code (\d)\)", text)[1])


def banner(answer):
    page = templates.get_template("result/banner.html")
    return page.render(campaign=CampaignDocument(**answer)).strip()


def told(answer, folder, strict=False):
    files = Files(folder / "junit.xml", folder / "summary.md")
    return {
        "command": report(answer, as_json=False, strict=strict, files=files),
        "junit": code_by(files.junit.read_text()),
        "markdown": code_in(files.markdown.read_text()),
        "webhook": webhook_fields(CampaignDocument(**answer))["exit_code"],
        "banner": code_in(banner(answer)) if banner(answer) else 0,
    }


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("found", "codes"),
    [
        ({}, (0, 0)),
        ({"status": "cancelled"}, (3, 3)),
        ({"steps": [step(verdict="suspect")]}, (0, 3)),
        ({"steps": [step("probe", "invalid"), step()]}, (3, 3)),
        ({"steps": [step("probe", "suspect"), step()]}, (0, 3)),
        ({"steps": [step("prepare", "invalid"), step()]}, (0, 0)),
        ({"steps": [step("probe", "invalid", "cancelled"), step("probe", attempt=2)]}, (0, 0)),
        ({"gate": gate("fail", "pass", "fail")}, (1, 1)),
        ({"gate": gate("inconclusive", "inconclusive", "fail")}, (3, 3)),
        ({"gate": gate("inconclusive", baseline_id="removed")}, (3, 3)),
        ({"gate": gate("inconclusive", baseline=comparison("inconclusive"))}, (3, 3)),
        ({"gate": gate("fail", baseline=comparison("fail", "fail", "inconclusive"))}, (1, 1)),
        (
            {"gate": gate("fail", "fail", baseline=comparison("inconclusive", "inconclusive"))},
            (1, 1),
        ),
    ],
)
def test_a_campaign_has_one_outcome(found, codes, strict, tmp_path):
    # Only a command can be strict.
    lenient = {"webhook": codes[0], "banner": codes[0]}
    expected = dict.fromkeys(EVERYWHERE, codes[strict]) | lenient
    assert told(campaign(**found), tmp_path, strict) == expected


@pytest.mark.parametrize(
    ("found", "code"),
    [
        (comparison("pass", "pass"), 0),
        (comparison("fail", "fail", "inconclusive"), 1),
        (comparison("inconclusive", "fail", "inconclusive"), 3),
        (comparison("inconclusive"), 3),
    ],
)
def test_a_comparison_has_one_outcome(found, code):
    found = Comparison(**found)
    assert comparison_outcome(found).exit_code == code_by(junit.of_comparison(found)) == code


def test_a_refusal_is_one_everywhere(tmp_path):
    refused = campaign(status="failed", refused=True, error="vm1 holds <data>", steps=[])
    assert told(refused, tmp_path) == dict.fromkeys(EVERYWHERE, 2) | {"junit": 3}
    assert "vm1 holds &lt;data&gt;" in banner(refused)


def test_the_banner_gives_only_the_reasons_that_decide():
    failed = campaign(gate=gate("fail", "pass", *["fail"] * 7))
    assert banner(failed).count("expected b, measured 1.0") == 5
    assert "And 2 more." in banner(failed)
    unfinished = banner(failed | {"status": "cancelled"})
    assert "The campaign is cancelled." in unfinished
    assert "expected b" not in unfinished


def test_a_read_back_that_is_owed_is_given_as_the_reason():
    def reasons(*summaries):
        steps = [StepDocument(**step() | {"checks": each.checks}) for each in summaries]
        return [group.check.name for group in findings.grouped(steps) if group.check.notable]

    plain, owed = judged(), judged(checksums=True)
    assert (plain.verdict, reasons(plain)) == ("valid", [])
    assert (owed.verdict, reasons(owed)) == ("suspect", ["integrity"])
    assert reasons(plain, owed) == ["integrity"]


def test_a_result_survives_the_way_to_a_client():
    result = CampaignDocument(**STORED)
    sent = result.model_dump(mode="json")
    assert CampaignDocument(**sent) == result
    times = ("queued_at", "created_at", "started_at", "finished_at", "events")
    assert [sent[name] for name in times] == [STORED[name] for name in times]


def test_the_cli_takes_the_fields_and_values_of_a_newer_orchestrator(tmp_path, capsys):
    enums = ("status", "kind", "verdict", "outcome", "percentiles_of", "obstacle")

    def newer(fields):
        return {name: "novel" if name in enums else own for name, own in fields.items()}

    known = STORED | {"gate": STORED["gate"] | {"baseline": comparison("pass", "pass")}}
    answer = json.loads(json.dumps(known), object_hook=newer) | {"added": 1}
    answer["steps"][1]["total"]["added"] = 2
    assert report(answer, as_json=True) == 3
    assert json.loads(capsys.readouterr().out) == answer | {"exit_code": 3}
    files = Files(*(tmp_path / name for name in ("j.xml", "s.md", "s.csv")))
    assert report(answer, as_json=False, files=files) == code_by(files.junit.read_text()) == 3
    assert "Gate: novel" in capsys.readouterr().out
    with pytest.raises(ValidationError):
        CampaignDocument(**campaign(status="novel"))


def test_an_unknown_verdict_never_passes():
    result = parsed(CampaignDocument, campaign(steps=[step(verdict="novel")]))
    assert campaign_outcome(result).exit_code == 3


def test_an_answer_that_is_no_result_is_named():
    with pytest.raises(NoAnswerError, match="can't be read at steps; use the same version"):
        parsed(CampaignDocument, campaign(steps=None))
