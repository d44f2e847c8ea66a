"""A pipeline's gate, on real runs."""

import csv
from xml.etree import ElementTree

import pytest

from harness.product import measured, paced
from tests.support.lab import scratch_worker


def test_a_campaign_is_held_to_a_named_baseline(lab):
    lab.agent([scratch_worker(lab.directory, "w")])
    # The gate's arithmetic has its own tests; a busy machine needs this much tolerance.
    spec = paced(warmup="0s", duration="1s") | {"tolerance": {"iops": "100%", "mean": "9999%"}}
    base = lab.run(spec, None, "--repeats=2", "--tag=commit=a=b").json()
    assert (base["tags"], base["gate"]) == ({"commit": "a=b"}, None)
    name = f"release/{lab.cluster}"
    assert lab.iofleet("baseline", "set", name, base["id"]).code == 0
    files = ("--junit=out/j.xml", "--markdown=s.md", "--csv=s.csv")
    finished = lab.run(spec, None, f"--baseline={name}", *files)
    new = finished.json(finished.code)
    assert [step["repeat"] for step in measured(new)] == [1, 2, 3]
    (step,) = new["gate"]["baseline"]["steps"]
    assert step["base_step_ids"] == [each["id"] for each in measured(base)]
    assert step["changes"][0]["outcome"] == "pass"
    assert finished.code == {"pass": 0, "inconclusive": 3}[new["gate"]["outcome"]]
    cases = ElementTree.parse(lab.directory / "out/j.xml").findall(".//testcase")
    assert [case.get("classname").split(".")[1] for case in cases] == [
        *("campaign", "steps", "steps", "steps", "baseline")
    ]
    assert f"({base['id']})" in (lab.directory / "s.md").read_text()
    rows = list(csv.DictReader((lab.directory / "s.csv").read_text().splitlines()))
    assert [float(row["iops"]) for row in rows] == [s["total"]["iops"] for s in measured(new)]
    assert rows[0]["write_iops"] == ""
    assert lab.server.get(f"comparisons?base={name}&new={new['id']}") == new["gate"]["baseline"]

    other = lab.run(paced(100, warmup="0s", duration="1s"), None).json()
    unlike = lab.iofleet("compare", name, other["id"])
    assert (unlike.code, "rate_iops was 200, and is 100" in unlike.stdout) == (3, True)
    changes = {"tags": {"commit": None, "build": "7"}}
    amended = lab.server.api.patch(f"campaigns/{base['id']}", json=changes)
    assert amended.json()["tags"] == {"build": "7"}


def test_a_baseline_that_does_not_exist_is_refused_before_any_load(lab):
    finished = lab.run(paced(), [scratch_worker(lab.directory, "w")], "--baseline=nosuch")
    assert "iofleet baseline set" in finished.json(2)["error"]
    assert not (lab.directory / "w.dat").exists()


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_same_cap_passes_ten_times_and_a_lower_one_fails(lab):
    worker, cap = lab.capped_worker("vm", read_iops=2000)
    lab.agent([worker])
    test = {"name": "small reads", "rw": "randread", "iodepth": 16}
    spec = {"warmup": "1s", "duration": "5s", "allow_writes": True, "tests": [test]}
    base = lab.run(spec, None, "--repeats=3").json()["id"]
    for _ in range(10):
        gate = lab.run(spec, None, f"--baseline={base}").json(0)["gate"]
        print(gate["baseline"]["steps"][0]["detail"])
    cap.set(read_iops=1700)
    slower = lab.iofleet("run", lab.spec_file(spec), f"--baseline={base}")
    print(slower.stdout)
    assert slower.code == 1
    assert "Slower: small reads (randread 4k qd16)" in slower.stdout
