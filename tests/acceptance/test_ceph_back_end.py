"""The agent asks a real Ceph cluster. How each state is judged is in test_honest_and_rigged.py."""

import contextlib
import os
import shutil
import time
from pathlib import Path

import pytest

from harness.product import measured, paced, wait_for, write_json
from iofleet_agent.back_ends.ceph import Ceph
from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.back_ends import Pool
from iofleet_agent.host.drives import block_number
from tests.support.ceph import ceph_bed

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("ceph")]


@pytest.fixture(scope="module")
def bed():
    with ceph_bed() as running:
        running.run("rbd", "create", "filled", "--size=64M")
        running.run("rbd", "bench", "--io-type=write", "--io-size=4M", "--io-total=64M", "filled")
        yield running


@pytest.fixture
def asked(bed, tmp_path, monkeypatch):
    """Through a `ceph` that is a wrapper, as on hosts whose Ceph is in containers."""
    wrapper = tmp_path / "ceph"
    wrapper.write_text(f'#!/bin/sh\nexec {bed.folder}/in {shutil.which("ceph")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with contextlib.closing(Ceph(BackEndSettings(**bed.back_end), Path("/"), time.time)) as ceph:
        yield ceph


def test_the_osds_drives_are_found_before_ceph_answers_and_after(bed, asked):
    drives = {f"osd.{osd}": [block_number(path)] for osd, path in enumerate(bed.drives)}
    assert asked.likely_devices() == drives
    found = asked.describe([])
    assert (found.devices, found.facts.pools) == (drives, [Pool("rbd", 3)])
    assert asked.read(after_load=True).conditions == {}


def test_a_scrub_that_no_reading_met_is_found_by_its_stamp(bed, asked):
    def stamps():
        listed = bed.ceph("pg", "ls")["pg_stats"]
        return {pg["pgid"]: pg["last_deep_scrub_stamp"] for pg in listed}

    asked.describe([])
    asked.read(after_load=True)
    before = stamps()
    with bed.scrubs_allowed():
        (group,) = bed.scrub(groups=1)
        wait_for(lambda: stamps()[group] != before[group], "the scrub")
    state = asked.read(after_load=True)
    assert (group, True) in [(scrub.part, scrub.deep) for scrub in state.scrubs]


def test_a_campaign_waits_out_a_recovery_and_keeps_the_clusters_facts(bed, tmp_path):
    host = {"back_end": bed.back_end, "workers": [{"targets": [bed.attach("filled")]}]}
    spec = write_json(tmp_path / "spec.json", paced(50) | {"system": {"replicas": 2}})
    workers = write_json(tmp_path / "workers.json", host)
    with contextlib.ExitStack() as stack:
        with bed.recovering():
            command = bed.start(tmp_path, "run", spec, f"--workers={workers}", "--json")
            stack.callback(command.close)
            command.await_text("the back end is recovering")
        campaign = command.finish().json()

    (check,) = (c for c in measured(campaign)[0]["checks"] if c["name"] == "back_end")
    assert check["detail"].startswith("The copies are not as declared: `system` declares 2, but")
    facts = campaign["environment"]["hosts"][0]["facts"]
    assert {d["name"] for d in facts["drives"]} == {Path(d).resolve().name for d in bed.drives}
    assert facts["processes"] == ["ceph-osd"]
    assert facts["back_end"]["version"] in bed.run("ceph", "--version").split()
    assert facts["back_end"]["settings"]["rbd size"] == "3"
