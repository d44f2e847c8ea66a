import contextlib
import gzip
import hashlib
import io
import json
import zipfile
from pathlib import Path

import psycopg
import pytest

from harness.product import Server, paced, wait_for
from iofleet.errors import ConflictError, InputError
from iofleet.store.archive import container
from iofleet.store.archive.reading import import_archive, is_archive
from iofleet.store.database.pool import open_pool
from iofleet.web.archive_check import check_readable
from tests.support.campaign_pages import finished_campaign, submit, two_workers
from tests.support.stored import assert_kept

pytestmark = pytest.mark.xdist_group("finished_campaign")

OTHER_ID = "0123456789ab"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("elsewhere"))) as running:
        yield running
    assert "Traceback" not in running.command.stderr, running.command.stderr


@pytest.fixture(scope="module")
def take_in(elsewhere):
    def take(data):
        with pool.connection() as db:
            return import_archive(db, data, "run.zip", check_readable)

    with open_pool(elsewhere.database_url) as pool:
        yield take


@pytest.fixture(scope="module")
def original(server):
    campaign = finished_campaign(server)
    with psycopg.connect(server.database_url, autocommit=True) as db:
        raw = "SELECT FROM steps s JOIN blocks ON step_id = s.id WHERE campaign_id = %s"
        wait_for(lambda: not db.execute(raw, (campaign["id"],)).rowcount, "the roll-ups")
    return campaign


@pytest.fixture(scope="module")
def archive(server, original):
    return exported(server, original["id"])


def exported(server, campaign_id):
    return server.api.get(f"campaigns/{campaign_id}/export").raise_for_status().content


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as opened:
        for name, data in files.items():
            opened.writestr(name, data)
    return buffer.getvalue()


def edited(data, changes, campaign_id=OTHER_ID, **label):
    """Under another id and with true checksums. A change applies to each record of its file."""
    files = members(data)
    manifest = json.loads(files.pop("manifest.json"))
    campaign = json.loads(files["data/campaign.json"]) | {"id": campaign_id}
    files["data/campaign.json"] = json.dumps(campaign).encode()
    for name, change in changes.items():
        rows = change
        if not isinstance(change, list):
            rows = [json.loads(line) | change for line in files[f"data/{name}"].splitlines()]
        files[f"data/{name}"] = "".join(json.dumps(row) + "\n" for row in rows).encode()
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest |= {"campaign_id": campaign_id, "sha256": sums} | label
    return zipped(files | {"manifest.json": json.dumps(manifest)})


def first(data, name):
    return json.loads(members(data)[f"data/{name}"].splitlines()[0])


def sample(data, **changes):
    work = first(data, "assignments.jsonl")
    times = {"start_at": 1e9, "end_at": 1e9 + 1, "own_s": 1, "cpu_ms": 0, "ramping": False}
    flow = {"ios": 3, "bytes": 12288, "latency_ns": 300, "histogram": "ZAABAw=="}
    flows = {f"{way}_{name}": value for way in ("read", "write") for name, value in flow.items()}
    return {"step": 1, "worker_id": work["worker_id"], "sequence": 0, **times, **flows, **changes}


def test_an_archive_gives_the_same_campaign_elsewhere(
    server, elsewhere, take_in, original, archive
):
    assert is_archive(archive)
    assert take_in(archive) == take_in(archive) == original["id"]
    steps = [f"/steps/{step['id']}" for step in original["steps"]]
    for path in ["", "/report", *(s + part for s in steps for part in ("/series", "/logs"))]:
        here, there = (s.api.get(f"campaigns/{original['id']}{path}") for s in (server, elsewhere))
        assert (there.status_code, there.content == here.content) == (200, True), path
    assert members(exported(elsewhere, original["id"])) == members(archive)
    assert elsewhere.get("hosts") == elsewhere.get("workers") == []
    counters = "SELECT * FROM reporting.host_counters WHERE campaign_id = %s ORDER BY host, time"
    with psycopg.connect(server.database_url) as a, psycopg.connect(elsewhere.database_url) as b:
        here, there = (db.execute(counters, (original["id"],)).fetchall() for db in (a, b))
    assert here == there != []


def test_the_command_writes_what_a_person_needs_and_no_secret(lab, original):
    assert lab.iofleet("export", original["id"], "-o", "run.zip").code == 0
    files = members((lab.directory / "run.zip").read_bytes())
    assert json.loads(files["result.json"])["steps"] == original["steps"]
    assert json.loads(files["environment.json"])["workers"]
    assert json.loads(files["checks.json"])[1]["checks"] == original["steps"][1]["checks"]
    assert b"rate_iops=50" in files["job-files/step-2.txt"]
    assert b"sweep" in files["spec.yaml"]
    for word in (lab.server.admin_token, "token", "idempotency"):
        assert word.encode() not in b"".join(files.values())


def test_only_a_finished_campaign_is_exported(lab):
    with lab.server.client(None) as anonymous:
        assert anonymous.get("campaigns/x/export").status_code == 401
    assert lab.server.api.get("campaigns/x/export").status_code == 404
    two_workers(lab)
    campaign_id = submit(lab, paced(duration="60s"))
    refusal = lab.server.api.get(f"campaigns/{campaign_id}/export")
    lab.server.api.post(f"campaigns/{campaign_id}/cancel")
    assert (refusal.status_code, "once it has ended" in refusal.text) == (409, True)
    lab.server.result(campaign_id)


@pytest.mark.parametrize("version", range(1, container.FORMAT_VERSION + 1))
def test_an_archive_of_an_earlier_release_still_opens(elsewhere, version):
    data = (Path(__file__).parents[1] / f"data/archives/version-{version}.zip").read_bytes()
    then = json.loads(members(data)["result.json"])
    now = elsewhere.api.post("imports", content=data).raise_for_status().json()
    assert (now["id"], now["exit_code"]) == (then["id"], then["exit_code"])
    for old, new in zip(then["steps"][1:], now["steps"][1:], strict=True):
        assert new["total"]["iops"] == old["total"]["iops"]
        assert new["total"]["latency_us"]["p99"] == old["total"]["latency_us"]["p99"]


def test_the_archive_of_the_release_gives_its_whole_result(elsewhere):
    data = (Path(__file__).parents[1] / "data/archives/version-1-release.zip").read_bytes()
    now = elsewhere.api.post("imports", content=data).raise_for_status().json()
    assert_kept(now, json.loads(members(data)["result.json"]), "result")


def test_imported_results_make_the_journey_too(server, elsewhere):
    output = Path(__file__).parents[1] / "data/fio-wire/fio-3.33/client-output.json.gz"
    here = server.api.post("imports?tag=a=b", content=gzip.decompress(output.read_bytes())).json()
    assert elsewhere.api.post("imports", content=exported(server, here["id"])).json() == here


def test_a_restored_campaign_never_runs(elsewhere, take_in, archive):
    campaign_id = take_in(edited(archive, {"campaign.json": {"status": "cancelled"}}, "stopped"))
    assert elsewhere.api.post(f"campaigns/{campaign_id}/resume").status_code == 409
    assert elsewhere.get(f"campaigns/{campaign_id}")["status"] == "cancelled"


def test_raw_samples_and_unknown_fields_are_taken(elsewhere, take_in, archive):
    changes = {
        "samples.jsonl": [sample(archive)],
        "steps.jsonl": {"added_later": 1},
        "campaign.json": {"tags": {"build": "7"}},
    }
    take_in(edited(archive, changes, "raw"))
    assert elsewhere.get("campaigns/raw/steps/1/series")["cluster"]["iops"] == [6]
    assert elsewhere.get("campaigns/raw")["tags"] == {"build": "7"}
    lines = members(exported(elsewhere, "raw"))["data/series.jsonl"].splitlines()
    written = [each for each in map(json.loads, lines) if each["step"] == 1]
    assert [(each["iops"], each["p50_us"]) for each in written] == [
        ([6], None),
        *[([6], [0.1])] * 2,
    ]


def test_another_campaign_under_the_id_is_a_conflict(take_in, original, archive):
    take_in(archive)
    with pytest.raises(ConflictError, match="a different campaign"):
        take_in(edited(archive, {"steps.jsonl": {"attempt": 2}}, original["id"]))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("campaign.json", {"status": "queued"}, "status"),
        ("campaign.json", {"created_at": 1e18}, "created_at"),
        ("campaign.json", {"name": "a\0b"}, "can't be stored"),
        ("campaign.json", {"name": "\ud800"}, "archive is damaged"),
        ("campaign.json", {"spec": {"tests": 3}}, "the result can't be read"),
        ("campaign.json", {"members": []}, "can't be read"),
        ("steps.jsonl", {"number": 1}, "can't be stored"),
        ("steps.jsonl", {"summary": {"verdict": "fine"}}, "the result can't be read"),
        ("assignments.jsonl", {"step": 99}, "step 99"),
        ("assignments.jsonl", {"intervals": "AAAA"}, "not deflated"),
        ("series.jsonl", {"iops": []}, "differ in length"),
        ("series.jsonl", {"start_at": float("nan")}, "start_at"),
        ("host-samples.jsonl", {"body": {"busy_pct": "x"}}, "host's counters"),
    ],
)
def test_an_edited_record_is_refused_and_nothing_is_stored(
    elsewhere, take_in, archive, name, change, reason
):
    with pytest.raises(InputError, match=f"run.zip: .*{reason}"):
        take_in(edited(archive, {name: change}))
    assert OTHER_ID not in [each["id"] for each in elsewhere.get("campaigns")]


def test_a_damaged_or_foreign_file_is_refused_by_name(take_in, archive):
    files = members(archive)
    apart = [sample(archive), sample(archive, sequence=1, start_at=2e9, end_at=2e9)]
    for data, reason in [
        (archive[: len(archive) // 2], "directory can't be unpacked"),
        (archive[:100] + bytes(20) + archive[120:], "campaign.json"),
        (zipped(files | {"result.json": "{}"}), "result.json doesn't match its checksum"),
        (zipped({"manifest.json": files["manifest.json"]}), "is missing"),
        (zipped({"fio.json": "{}"}), "not an iofleet archive"),
        (edited(archive, {}, version=2, iofleet_version="9.1"), "version 2, from iofleet 9.1"),
        (edited(archive, {"samples.jsonl": apart}), "hours apart"),
    ]:
        with pytest.raises(InputError, match=reason):
            take_in(data)


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES", "MAX_DOCUMENT_BYTES"])
def test_an_archive_beyond_a_limit_is_refused(take_in, archive, monkeypatch, limit):
    monkeypatch.setattr(container, limit, 5)
    with pytest.raises(InputError, match="limit"):
        take_in(archive)
