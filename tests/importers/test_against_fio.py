"""Generated jobs run through stock fio, and through conversion, planner and the agent's job file.

fio's own trace of each I/O shows whether the two are the same load.
"""

import random
import re
import signal
import subprocess
from collections import Counter, defaultdict

import pytest

from iofleet.importers.job_files.conversion import convert
from iofleet.importers.job_files.model import Choices
from iofleet.planning.jobs import work_for
from iofleet.planning.steps import points
from iofleet_agent.drivers.jobfile import load_job_file
from tests.support.fio import require
from tests.support.models import member, spec, target

KIB, MIB = 2**10, 2**20
# Small enough to tell ranges apart, and large enough for a second of I/O to reach each.
CELL = 32 * KIB
DONE = re.compile(r"complete: io_u \S+ off=0x(\w+),len=0x(\w+),ddir=([012]),file=(\S+)")
QUICK = (1, 2, 3)


def pattern(chance):
    rw = chance.choice(["read", "write", "randread", "randwrite", "rw", "randrw", "randrw"])
    options = {"rw": rw, "rate_iops": chance.choice(["80", "120,60", "60,100"])}
    options |= chance.choice(
        [
            {},
            {"bs": "8k"},
            {"bs": "4k,8k"},
            {"bs": ",8k"},
            {"bssplit": "4k/70:6k/30"},
            {"bssplit": "2k/60:4k/40,4k/100", "norandommap": None},
            {"bsrange": "2k-4k", "norandommap": None},
        ]
    )
    if rw.endswith("rw"):
        options[chance.choice(["rwmixread", "rwmixwrite"])] = chance.choice([30, 50, 80])
    if "norandommap" in options:
        # Releases of fio differ on what rate_iops means with mixed sizes.
        del options["rate_iops"]
        options["rate"] = chance.choice(["300k", "400k,200k"])
    elif rw in ("read", "write") and chance.random() < 0.4:
        options["rw"] += ":8k"
    elif rw in ("randread", "randwrite") and chance.random() < 0.3:
        options["rw"] += ":2"
    return options


def files(chance, name):
    size = {"size": chance.choice(["128k", "192k"]), "numjobs": chance.choice([1, 2, 2, 3, 4])}
    return size | chance.choice(
        [
            {},
            {"directory": "left:right"},
            {"directory": "left:right", "filename": name},
            {"filename": "common"},
            {"filename": name, "offset": "64k"},
            {"filename": name, "offset_increment": chance.choice(["64k", "128k", "1m"])},
            {"filename": f"{name}1:{name}2", "size": "256k"},
            {"filename_format": "same.$filenum"},
            {"filename": name, "filesize": "160k", "size": "160k"},
            {"nrfiles": 2, "offset_increment": "64k"},
        ]
    )


def generated(seed):
    """The sections, and the bytes of a target."""
    chance = random.Random(seed)
    engine = chance.choice([{}, {"ioengine": "io_uring", "iodepth": 4}])
    # With randrepeat, every pass would miss the same blocks.
    sections = {"global": {"time_based": None, "runtime": "${SECONDS}", "randrepeat": 0, **engine}}
    if seed % 7 == 0:
        shares = {"offset": "25%", "size": "25%", "offset_increment": "25%", "numjobs": 2}
        return sections | {"a": pattern(chance) | shares | {"filename": "disk"}}, 512 * KIB
    if seed % 11 == 0:
        trims = {"rw": chance.choice(["trim", "randtrim", "trimwrite"]), "rate_iops": "9,80,80"}
        trims |= {"ioengine": "null", "bs": "4k,8k", "size": "128k", "numjobs": 2}
        return sections | {"a": trims}, MIB
    load = pattern(chance)
    for name in "abc"[: chance.choice([1, 2, 2, 3])]:
        load = load if chance.random() < 0.4 else pattern(chance)
        sections[name] = load | files(chance, name)
    return sections, 32 * MIB


def as_words(sections, seconds):
    words = []
    for name, options in sections.items():
        words += [f"[{name}]", *(k if v is None else f"{k}={v}" for k, v in options.items())]
    return [word.replace("${SECONDS}", str(seconds)) for word in words]


def traced(commands, folder):
    """Runs them at once. By direction, the I/Os of each size and the bytes that they range over."""
    logs = [folder / f"trace{number}" for number in range(len(commands))]
    running = []
    for words, log in zip(commands, logs, strict=True):
        with log.open("w") as output:
            command = [require("fio"), "--debug=io", *words]
            running.append(subprocess.Popen(command, cwd=folder, stdout=output))
    for each in running:
        # fio aborts as a paced mix on several files ends.
        assert each.wait(120) in (0, 1, -signal.SIGABRT)
    counts, cells = Counter(), defaultdict(set)
    for offset, length, way, file in DONE.findall("".join(log.read_text() for log in logs)):
        # The agent reads one byte to check a target's length.
        if (size := int(length, 16)) > 1:
            counts[way, size] += 1
            cells[way].add((file, int(offset, 16) // CELL))
    return counts, {way: len(own) * CELL for way, own in cells.items()}


def blank(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def both_ways(seed, seconds, folder):
    sections, size = generated(seed)
    for name in ("left", "right"):
        (folder / name).mkdir(parents=True)
    blank(folder / "disk", size)
    words = as_words(sections, seconds)
    if seed % 2:
        words = [f"--name={word[1:-1]}" if word[0] == "[" else f"--{word}" for word in words]
        text = " ".join(["fio", *(f"'{word}'" for word in words)])
    else:
        text, words = "\n".join(words), ["stock.fio"]
        (folder / "stock.fio").write_text(text)
    conversion = convert(text.encode(), "job", Choices(), None)
    said = re.search(r"(\d+) targets give fio's total", " ".join(conversion.notes))
    paths = [blank(folder / f"target{n}", size) for n in range(int(said[1]) if said else 1)]
    fleet = [member(targets=[target(str(path), size_bytes=size) for path in paths])]
    wanted = spec(conversion.spec, allow_writes=True)
    [test] = wanted.tests
    ours = []
    for number, work in enumerate(work_for(next(points(test)), wanted, fleet)):
        job_file = load_job_file(work.assignment.jobs, round(test.duration_s))
        (folder / f"{number}.fio").write_text(job_file)
        ours.append([f"{number}.fio"])
    story = "\n".join([text, *conversion.notes, conversion.spec])
    return traced([words], folder), traced(ours, folder), story


def differences(stock, ours, story):
    (counts, spans), (our_counts, our_spans) = stock, ours
    assert counts.total() > 20
    found = [
        (key, counts[key], our_counts[key])
        for key in counts | our_counts
        # Sizes are drawn at random.
        if abs(counts[key] - our_counts[key]) > 0.05 * counts[key] + 2 * counts[key] ** 0.5
    ]
    for way in spans:
        moved = [
            sum(n * size for (w, size), n in c.items() if w == way) for c in (counts, our_counts)
        ]
        found += [(way, *moved)] if moved[1] != pytest.approx(moved[0], rel=0.05) else []
    if "both go over all of the range" in story:
        assert spans.keys() == our_spans.keys()
        spans = {way: max(span, our_spans[way]) for way, span in spans.items()}
    return found + ([(spans, our_spans)] if our_spans != pytest.approx(spans, rel=0.05) else [])


@pytest.mark.parametrize(
    "seed", [n if n in QUICK else pytest.param(n, marks=pytest.mark.long) for n in range(46)]
)
def test_a_conversion_does_the_ios_that_fio_does(seed, tmp_path):
    # A busy machine may cut a short run's count. A wrong conversion is wrong at any length.
    for seconds in (1, 3, 9):
        stock, ours, story = both_ways(seed, seconds, tmp_path / str(seconds))
        if not (found := differences(stock, ours, story)):
            return
    pytest.fail(f"fio and iofleet differ in {found}:\n{story}")
