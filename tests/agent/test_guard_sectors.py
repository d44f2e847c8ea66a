"""The two programs that judge a scan's sectors agree, on fio's data and on other data."""

import random
import struct
import subprocess
import sys
from importlib import resources

import pytest

from tests.support.disks import run
from tests.support.fio import new_fio, require

NOISE = random.Random(1).randbytes(512)
FOREIGN = [
    NOISE,
    b"x" * 512,
    b"precious".ljust(512, b"\0"),
    NOISE[:10].ljust(512, b"\0"),
    b"!".rjust(512, b"\0"),
    *(struct.pack("<64Q", *range(0, 64 * step, step)) for step in (1, 4096, 2**32 + 1)),
]
SPARSELY = ("--rw=randwrite", "--io_size=256k")
KINDS = [
    (),
    ("--bs=1001",),
    ("--bs=1001", *SPARSELY),
    ("--refill_buffers=0",),
    ("--verify=crc32c", "--verify_interval=512", "--do_verify=0", "--verify_state_save=0"),
    ("--buffer_compress_percentage=90", "--dedupe_percentage=50"),
    *((f"--buffer_compress_percentage={each}",) for each in range(93, 100)),
    ("--buffer_compress_percentage=99", *SPARSELY),
    # These leave 20, 2 and 1 random bytes in a chunk's last sector.
    ("--buffer_compress_percentage=87", "--buffer_compress_chunk=4k"),
    ("--buffer_compress_percentage=50", "--buffer_compress_chunk=1028", "--bs=64k"),
    ("--buffer_compress_percentage=73", "--buffer_compress_chunk=1900", "--bs=19000"),
]


def verdicts(data, at=0):
    """One verdict, unless the programs differ."""
    said = set()
    for program, name in ((sys.executable, "sectors.py"), (require("perl"), "sectors.pl")):
        file = resources.files("iofleet_agent.guard") / name
        command = [program, *(["-I"] if name.endswith("py") else []), file]
        command += map(str, (0, at, len(data), 2**40))
        said.add(subprocess.run(command, input=data, capture_output=True, check=True).stdout)
    return {each.decode() for each in said}


def written(fio, folder, kinds):
    """A MiB of each kind of data."""
    jobs = [word for n, kind in enumerate(kinds) for word in (f"--name={n}", *kind)]
    common = ("--rw=write", "--refill_buffers=1", "--size=1M", "--thread")
    run(str(fio), f"--directory={folder}", *common, *jobs)
    return [(folder / f"{n}.0.0").read_bytes().ljust(2**20, b"\0") for n in range(len(kinds))]


@pytest.mark.parametrize("new", [False, True], ids=["the system's fio", "fio 3.41"])
def test_fios_data_passes_in_every_sector(tmp_path, new):
    fio = new_fio() if new else require("fio")
    for kind, data in zip(KINDS, written(fio, tmp_path, KINDS), strict=True):
        assert verdicts(data) == {str(len(data))}, kind


def test_one_sector_of_anything_else_is_found_in_it(tmp_path):
    plain, compressible = written(
        require("fio"), tmp_path, [(), ("--buffer_compress_percentage=97",)]
    )
    # The programs read a MiB at a time.
    for data, at in ((plain * 2, 2**20 - 512), (compressible * 2, 2**20)):
        for sector in FOREIGN:
            assert verdicts(data[:at] + sector + data[at + 512 :], at - 4096) == {f"{at} unknown"}
    assert verdicts(plain + NOISE) == {f"{len(plain)} unknown"}


def test_the_formula_of_fio_before_3_31_passes():
    words = [0x0123456789ABCDEF]
    while len(words) < 128:
        words.append(words[-1] * 0x9E37FFFFFFFC0001 % 2**64 >> 3)
    assert verdicts(struct.pack("<128Q", *words) + b"\xff" * 512) == {"1536"}
