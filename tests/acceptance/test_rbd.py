"""RBD images on a real Ceph cluster."""

import contextlib
import hashlib
import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from harness.product import measured, wait_for, write_json
from tests.support.bench import MIB, plant
from tests.support.ceph import ceph_bed

pytestmark = pytest.mark.long

SIZE = 16 * MIB
READ = {"name": "read", "rw": "randread", "bs": "4k", "iodepth": 4}
WRITE = READ | {"name": "write", "rw": "randwrite"}
PRECIOUS = b"precious" * 2**17
_INSPECT = """
import dataclasses, json, pathlib, sys
from iofleet_agent.executor import Executor
from iofleet_agent.workers_file import load_workers
file = pathlib.Path(sys.argv[1])
facts = Executor(file.parent / "state").inspect(load_workers(file).workers[0])
print(json.dumps(dataclasses.asdict(facts)))
"""


@pytest.fixture(scope="module")
def bed():
    with ceph_bed() as running:
        yield running


@pytest.fixture
def image():
    return f"rbd/image-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def run(bed, tmp_path):
    """Runs a campaign on workers that each have one of the lists of targets."""

    def campaign(*offers, tests=(WRITE,), flags=(), host=None, env=None, wait=True, **spec):
        workers = [{"name": f"w{n}", "targets": targets} for n, targets in enumerate(offers)]
        host = {"back_end": bed.back_end} if host is None else host
        file = write_json(tmp_path / "workers.yaml", host | {"workers": workers})
        spec = {"name": "rbd", "warmup": "1s", "duration": "2s", "allow_writes": True} | spec
        if not isinstance(tests, str):
            tests = write_json(tmp_path / "spec.yaml", spec | {"tests": list(tests)})
        command = bed.start(tmp_path, "run", tests, "--workers", file, "--json", *flags, env=env)
        commands.callback(command.close)
        return command.finish(500) if wait else command

    with contextlib.ExitStack() as commands:
        yield campaign


def offer(image, **more):
    return {"rbd": image, "size": SIZE, "writable": True} | more


def completed(finished):
    """Verdicts are not the point here: the images are small and the windows short."""
    assert finished.code in (0, 3), finished.stderr
    campaign = json.loads(finished.stdout)
    assert campaign["status"] == "completed", finished.stderr
    assert all(step["total"]["ios"] for step in measured(campaign))
    return campaign


def refusal(finished):
    assert finished.code == 2, finished.stderr
    return " ".join((finished.stdout + finished.stderr).split())


def prepared(campaign):
    return [step["test"] for step in campaign["steps"] if step["kind"] == "prepare"]


def inspected(bed, folder, *targets):
    """Their facts, from an agent's inspection inside the bed."""
    host = {"back_end": bed.back_end, "workers": [{"targets": targets}]}
    file = write_json(folder / "inspected.yaml", host)
    return json.loads(bed.run(sys.executable, "-c", _INSPECT, file))["targets"]


def planted(bed, image, folder):
    (folder / "data.img").write_bytes(PRECIOUS.ljust(SIZE, b"\0"))
    bed.run("rbd", "import", "--no-progress", folder / "data.img", image)


def state(bed, image):
    """Its data and its metadata."""
    export = [bed.folder / "in", "rbd", "export", "--no-progress", image, "-"]
    data = subprocess.run(export, capture_output=True, check=True).stdout
    return hashlib.sha256(data).hexdigest(), bed.run("rbd", "image-meta", "list", image)


def scribble(bed, image):
    bed.run("rbd", "bench", "--io-type=write", "--io-size=4K", "--io-total=4K", image)


def watchers(bed, image):
    return json.loads(bed.run("rbd", "status", "--format=json", image))["watchers"]


def test_missing_images_are_made_filled_once_and_swept(run, bed, image, tmp_path):
    offers = [offer(image), offer(f"{image}b", size=SIZE + 4608)]
    # Without a back end, Ceph's programs find the conf by themselves.
    assert prepared(completed(run(offers, tests=[READ], allow_writes=False, host={}))) == [
        "prepare"
    ]
    sweeps = [
        WRITE | {"numjobs": [1, 2], "sync": True},
        READ | {"target_count": [1, 2]},
        {"name": "few", "rw": "randread", "concurrency": [1, 3]},
        {"name": "flushed", "rw": "write", "fsync": 1},
    ]
    campaign = completed(run(offers, tests=sweeps))
    assert (prepared(campaign), len(measured(campaign))) == ([], 7)
    assert {step["params"]["ioengine"] for step in measured(campaign)} == {"rbd"}
    facts = inspected(bed, tmp_path, *offers)[0]
    assert (facts["ours"], facts["filled"], facts["unwritten_bytes"]) == (True, True, 0)
    assert prepared(completed(run([offer(image, size=2 * SIZE)], tests=[READ]))) == ["prepare"]
    assert json.loads(bed.run("rbd", "info", "--format=json", image))["size"] == 2 * SIZE


@pytest.mark.parametrize("preset", ["quick", "envelope"])
def test_a_preset_runs(run, image, preset):
    flags = ["--allow-writes", "--warmup", "1s", "--duration", "3s"]
    campaign = completed(run([offer(image, size=8 * SIZE)], tests=preset, flags=flags))
    assert len(measured(campaign)) == {"quick": 5, "envelope": 7}[preset]


@pytest.mark.alone
def test_a_capped_image_measures_its_cap(run, bed, image):
    bed.run("rbd", "create", image, "--size=16M")
    bed.run("rbd", "config", "image", "set", image, "rbd_qos_iops_limit", "200")
    (step,) = measured(completed(run([offer(image)], tests=[READ], warmup="3s", duration="10s")))
    assert step["total"]["iops"] == pytest.approx(200, rel=0.02)


def test_every_write_reaches_the_osds_though_the_conf_asks_for_a_cache(run, bed, image, tmp_path):
    def written():
        dumps = (bed.ceph("tell", f"osd.{n}", "perf", "dump") for n in range(3))
        return sum(each["osd"]["op_w"] for each in dumps)

    conf = tmp_path / "ceph.conf"
    cached = (
        "rbd cache = true\nrbd cache policy = writeback\nrbd cache writethrough until flush = 0"
    )
    conf.write_text(Path(bed.back_end["conf"]).read_text().replace("rbd cache = false", cached))
    before = written()
    finished = run(
        [offer(image)],
        tests=[WRITE | {"sync": True, "size": "64k", "iodepth": 1}],
        host={"back_end": {"kind": "ceph", "conf": str(conf)}},
    )
    assert written() - before >= measured(completed(finished))[0]["total"]["ios"]
    bed.run("rbd", "config", "image", "set", image, "rbd_cache", "true")
    assert "would be served by librbd's cache" in refusal(run([offer(image)], tests=[READ]))


def test_a_purge_and_checksums_cover_only_the_offer(run, bed, image, tmp_path):
    (tmp_path / "data.img").write_bytes(PRECIOUS * 32)
    bed.run("rbd", "import", "--no-progress", tmp_path / "data.img", image)
    offers = [offer(image, destroy_existing_data=True)]
    campaign = completed(run(offers, tests=[WRITE | {"verify": True}], precondition="snia"))
    assert {"purge", "write checksums", "read back"} <= set(prepared(campaign))
    assert all(step["status"] == "completed" for step in campaign["steps"])
    bed.run("rbd", "export", "--no-progress", image, tmp_path / "after.img")
    after = (tmp_path / "after.img").read_bytes()
    assert b"precious" not in after[:SIZE]
    assert after[SIZE:] == PRECIOUS * 16
    # The consent is needed once, and holds only for the bytes that it was given for.
    completed(run([offer(image)]))
    assert "holds data that is not iofleet's" in refusal(run([offer(image, size=2 * SIZE)]))


def test_a_read_back_finds_damage(run, bed, image):
    load = WRITE | {"verify": True, "size": "1M", "offset": "8M"}
    command = run([offer(image)], tests=[load], duration="15s", wait=False)

    def loading():
        with contextlib.suppress(AssertionError):
            return "write checksums" in command.stderr and "measuring" in command.stderr
        return False

    wait_for(loading, "the load", 200)
    scribble(bed, image)
    finished = command.finish()
    assert finished.code == 3
    assert f"rbd:{image} at byte 0: data without a checksum" in finished.stdout


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("", "holds data that is not iofleet's"),
        ("lock add {0} backup", "is locked by"),
        ("snap create {0}@monday", "has snapshots"),
        (
            "snap create {0}@s; clone --rbd-default-clone-format=2 {0}@s {0}c; snap rm {0}@s",
            "clones",
        ),
        ("migration prepare {0}", "is being migrated"),
        ("watch", "it has a watcher"),
    ],
)
def test_somebodys_image_is_refused_and_left_intact(run, bed, image, tmp_path, use, reason):
    planted(bed, image, tmp_path)
    if use == "watch":
        Path(bed.attach(image.partition("/")[2])).read_bytes()
    else:
        for command in filter(None, use.format(image).split("; ")):
            bed.run("rbd", *command.split())
    before = state(bed, image)
    assert reason in refusal(run([offer(image, destroy_existing_data=bool(use))]))
    if "clone" in use:
        assert "is a clone of" in refusal(run([offer(f"{image}c", destroy_existing_data=True)]))
    assert state(bed, image) == before


def test_a_read_only_offer_is_never_made_or_marked(run, bed, image, tmp_path):
    assert "does not exist" in refusal(run([offer(image, writable=False)], tests=[READ]))
    planted(bed, image, tmp_path)
    before = state(bed, image)
    completed(run([{"rbd": image}], tests=[READ]))
    assert "not offered for writing" in refusal(run([{"rbd": image}]))
    assert "offers read-only" in refusal(
        run([{"rbd": image}], [offer(image, destroy_existing_data=True)], workers={"name": "w1"})
    )
    assert state(bed, image) == before
    (facts,) = inspected(bed, tmp_path, {"rbd": image})
    assert (facts["unwritten_bytes"], facts["pool"]) == (SIZE - len(PRECIOUS), "rbd")


def test_our_image_is_refused_once_it_is_copied_or_written_by_another(run, bed, image):
    completed(run([offer(image)]))
    bed.run("rbd", "cp", "--no-progress", image, f"{image}c")
    assert "holds data that is not iofleet's" in refusal(run([offer(f"{image}c")]))
    scribble(bed, image)
    before = state(bed, image)
    assert "written or resized by something else" in refusal(run([offer(image)]))
    assert state(bed, image) == before


def test_what_cannot_work_is_refused_by_name(run, bed, image):
    assert "has no room" in refusal(run([offer(image, size="1TiB")]))
    assert "error opening pool 'absent'" in refusal(run([offer("absent/a")]))
    said = refusal(run([offer(image)], tests=[WRITE | {"ioengine": "libaio", "fdatasync": 1}]))
    assert "only ioengine rbd, not libaio" in said
    assert "can't do fdatasync" in said
    assert image.partition("/")[2] not in bed.run("rbd", "ls").split()
    bed.run("rbd", "create", image, "--size=16M")
    assert "exclusive-lock" in refusal(run([offer(image)], tests=[WRITE | {"numjobs": 2}]))


def test_a_large_image_is_proven_empty_or_refused(run, bed, image, tmp_path):
    bed.run("rbd", "create", image, "--size=100G")
    run([offer(image)], flags=["--dry-run"]).json()
    # The second object lies beyond the offer, and is not among those that are looked at.
    in_order = ["--io-type=write", "--io-threads=1", "--io-size=4M", "--io-total=8M"]
    bed.run("rbd", "bench", *in_order, image)
    prefix = json.loads(bed.run("rbd", "info", "--format=json", image))["block_name_prefix"]
    bed.run("rados", "--pool=rbd", "rm", f"{prefix}.{0:016x}")
    assert "could not be proven empty" in refusal(run([offer(image, size=4 * MIB)]))
    assert inspected(bed, tmp_path, {"rbd": image})[0]["unwritten_bytes"] >= 100 * 2**30 - 8 * MIB


def test_two_workers_write_to_one_image_only_if_it_is_shared(run, image):
    assert "is the same target as" in refusal(run([offer(image)], [offer(image)]))
    shared = [offer(image, shared=True)]
    campaign = completed(run(shared, shared, tests=[WRITE | {"iodepth": [1, 2]}]))
    assert campaign["steps"][0]["workers"]["expected"] == 1
    assert [step["workers"]["reported"] for step in measured(campaign)] == [2, 2]


def test_the_watch_and_lock_of_a_killed_fio_are_waited_out(run, bed, image):
    bed.run("rbd", "create", image, "--size=16M")
    command = run([offer(image)], duration="100s", wait=False)
    command.await_text("measuring")
    (fio,) = (each for each in command.family() if each.name() == "fio")
    fio.kill()
    command.close()
    assert watchers(bed, image)
    completed(run([offer(image)]))


def test_an_attached_image_is_known_to_be_thin_and_to_be_attached_twice(run, bed, image, tmp_path):
    name = image.partition("/")[2]
    bed.run("rbd", "create", image, "--size=16M", "--image-feature=layering")
    one, two = bed.attach(name), bed.attach(name, f"{name}-again")
    plant(one, PRECIOUS)
    file = Path(f"/sys/block/{Path(two).resolve().name}/loop/backing_file").read_text().split()[0]
    for facts in inspected(bed, tmp_path, one, file):
        assert (facts["unwritten_bytes"], facts["pool"]) == (SIZE - len(PRECIOUS), "rbd")
    offers = [
        [{"path": each, "writable": True, "destroy_existing_data": True}] for each in (one, two)
    ]
    assert "is the same target as" in refusal(run(*offers))
    assert Path(one).read_bytes().startswith(PRECIOUS)


_BLOCKLIST = """
import json, subprocess, sys
conf, image = sys.argv[1:]
status = subprocess.check_output(["rbd", "-c", conf, "status", "--format=json", image])
for watcher in json.loads(status)["watchers"]:
    subprocess.check_call(["ceph", "-c", conf, "osd", "blocklist", "add", watcher["address"]])
"""


def test_a_client_that_is_shut_out_goes_on_and_counts_its_errors(run, bed, image):
    shut_out = {"do": [sys.executable, "-c", _BLOCKLIST, bed.back_end["conf"], image]}
    host = {"back_end": bed.back_end, "actions": {"shut-out": shut_out}}
    test = WRITE | {"rate_iops": 50, "faults": [{"at": "3s", "action": "shut-out"}]}
    finished = run([offer(image)], tests=[test], host=host, duration="16s", allow_faults=True)
    (step,) = measured(json.loads(finished.stdout))
    assert (step["status"], step["workers"]["missing"]) == ("completed", []), step["error"]
    assert step["errors"] > 50
    assert step["errors"] + step["total"]["ios"] == pytest.approx(50 * 16, rel=0.15)
