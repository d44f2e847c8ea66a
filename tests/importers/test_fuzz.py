"""Whatever a user's file holds, it is read or refused by name."""

import gzip
from pathlib import Path

import pytest

from iofleet.errors import InputError
from iofleet.importers.campaigns.assembly import assemble
from iofleet.importers.campaigns.uploads import Upload
from iofleet.importers.job_files.conversion import convert
from iofleet.importers.job_files.model import Choices
from iofleet.specs import presets
from iofleet.specs.parser import parse_spec
from iofleet.store.archive.container import Reader, Writer
from tests.importers.test_icf_files import icf
from tests.importers.test_result_files import IOMETER
from tests.support.fuzzing import fuzz
from tests.support.result_files import SPDK_COMMAND, SPDK_OUTPUT, fio_result

DATA = Path(__file__).parents[1] / "data"
SPEC = b"""\
name: nightly
workers: {role: vm}
allow_writes: true
warmup: 30s
duration: 1.5m
repeats: 2
retries: 1
tags: {commit: 1a2b3c}
tests:
  - &read
    name: read
    rw: randread
    bs: 4k
    iodepth: [1, 4, 16]
    expect: {iops: ">= 5k", p99: "<= 2ms", bandwidth: ">= 200MB/s"}
  - {<<: *read, name: mix, rw: randrw, rwmixread: 70, total_iops: 500}
  - name: sizes
    rw: randwrite
    bssplit: 4k/50:64k/50
    random_distribution: zipf:1.2
  - name: sla
    rw: randread
    latency_limit: {p99: 1ms}
"""
JOB_FILE = b"""\
[global]
size=(4*1m)
bssplit=4k/50:8k/
runtime=5s
ramp_time=2
cpumask=3
[a]
rw=randrw
rwmixread=70
random_distribution=zipf:1.2
thinktime=100
include part.fio
[b]
stonewall
numjobs=2*$pagesize/4096
filename=a:b
offset=1m
rate=1m,1m
[c]
stonewall
rw=read
bsrange=4k-16k
rate_iops=100
cpus_allowed=0-1
"""
SCRIPT = b"""\
OPTS=(--ioengine=libaio -direct=1)
one() { sudo fio --name "$1" "${OPTS[@]}" --size=$((2*4))m \\
  --rw=randrw --rate_iops=40,10 --bs=${BS:-4k} --name=log --rw=write:4k | tee out; }
for depth in 1 4; do one "d$depth"; done
$ fio --name=b --numjobs=4 --directory=a:b --verify=md5 --rw=write --ss=iops:1% --ss_dur=9 &
X=$(fio --name=c --filename=a:b --offset=10% --size=20% --numjobs=2 2>&1)
"""


def recorded(*names):
    return [gzip.decompress((DATA / "results" / f"{name}.gz").read_bytes()) for name in names]


def test_specs():
    shipped = [path.read_bytes() for path in sorted(Path(presets.__file__).parent.glob("*.yaml"))]
    fuzz(lambda data: parse_spec(data, "f"), [SPEC, *shipped, SPEC, SPEC], InputError, 80)


@pytest.mark.parametrize(
    "sample",
    [JOB_FILE, SCRIPT, icf(kind="CYCLE_OUTSTANDING_IOS").encode()],
    ids=["fio", "commands", "icf"],
)
def test_job_files(sample):
    def read(data):
        parse_spec(convert(data, "f", Choices(), lambda _: b"iodepth=4").spec.encode(), "f")

    fuzz(read, [sample], InputError, 40)


@pytest.mark.parametrize(
    "samples",
    [
        [fio_result({100: 500, 900: 20}), *recorded("fio-json-newgroup", "fio-client-job-error")],
        recorded("fio-client-terse", "fio-terse-v5", "fio-terse-stream"),
        recorded("fio-client-normal", "fio-normal-appended"),
        [SPDK_OUTPUT.encode(), *recorded("spdk-pty-progress", "spdk-one-ns-skipped")],
        [IOMETER.encode()],
    ],
    ids=["fio-json", "fio-terse", "fio-normal", "spdk", "iometer"],
)
def test_result_files_as_far_as_their_steps(samples):
    fuzz(
        lambda data: assemble([Upload("f", data)], merge=False, name=None), samples, InputError, 60
    )


def test_the_command_beside_spdks_output():
    def read(command):
        uploads = [Upload("a.stdout", SPDK_OUTPUT.encode()), Upload("a.cmd", command, found=True)]
        assemble(uploads, merge=False, name=None)

    fuzz(read, [SPDK_COMMAND.format(seconds=2).encode()], InputError, 50)


def test_an_archives_container():
    writer = Writer("c")
    writer.document("a.json", {"a": 1})

    def overwritten(chance, data):
        at, patch = chance.randrange(len(data)), chance.randbytes(chance.choice([1, 2, 4]))
        return data[:at] + patch + data[at + len(patch) :]

    fuzz(lambda data: Reader(data, "f"), [writer.finish()], InputError, 600, overwritten)
