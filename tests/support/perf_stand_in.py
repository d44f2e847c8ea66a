"""Stands in for spdk_nvme_perf, by replaying a recording. It does no I/O.

It is run as `perf_stand_in.py SCENE ARGUMENTS...`; `spdk.stand_in` describes the scene.
"""

import json
import os
import re
import signal
import sys
import time
from pathlib import Path

LAUNCHED = "Launching workers.\n"


def values(flag):
    return [sys.argv[n + 1] for n, each in enumerate(sys.argv) if each == flag]


def lcores():
    (choice,) = values("-c")
    if choice.startswith("--lcores="):
        return [int(pair.partition("@")[0]) for pair in choice.partition("=")[2].split(",")]
    return [core for core in range(128) if int(choice, 16) >> core & 1]


def refuse_small_blocks(scene):
    number = re.match(r"ns:(\d+)", values("-r")[0])[1]
    print(
        f"WARNING: controller A (B) ns {number} has invalid ns size "
        f"{scene['sizes'].get(number, 2**30)} / block size 512 for I/O size {values('-o')[0]}"
    )


def for_our_pairs(report, ios=None):
    """The recording's one row and histogram, for each pair of a drive and a core in the command."""
    cores = lcores()
    drives = [dict(field.split(":", 1) for field in each.split()) for each in values("-r")]
    figures = re.search(r"Total +:(.*)", report)[1].split()
    buckets = report.partition("IO count\n")[2]
    if ios:
        buckets = f"100.000 - 101.000: 100.0000% ({ios})\n"
    rows, sections = [], []
    for n in range(max(len(cores), len(drives))):
        drive, core = drives[n % len(drives)], cores[n % len(cores)]
        where = drive["traddr"]
        if "subnqn" in drive:
            where = f"addr:{where} subnqn:{drive['subnqn']}"
        name = f"{drive['trtype'].upper()} ({where}) NSID {drive['ns']}"
        rows.append(f"{name} from core {core:2}: {' '.join(figures)}\n")
        sections.append(f"Latency histogram for {name:43.43} from core {core}:\n{buckets}")
    total = [f"{float(each) * len(rows):.2f}" for each in figures[:2]] + figures[2:]
    heading = "=====\nDevice Information : IOPS MiB/s Average min max\n"
    return "".join([heading, *rows, f"Total : {' '.join(total)}\n", *sections])


def main():
    scene_file = Path(sys.argv[1])
    scene = json.loads(scene_file.read_text())
    with scene_file.with_suffix(".runs").open("a") as runs:
        print(json.dumps({"pid": os.getpid(), "arguments": sys.argv[2:]}), file=runs)
    if scene["deaf"]:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    head, launched, report = scene["stdout"].replace("\r\n", "\n").partition(LAUNCHED)
    seconds = scene["seconds"]
    if launched and int(values("-o")[0]) < 512:
        refuse_small_blocks(scene)
        return
    if values("-d"):
        head, report = "", for_our_pairs(report, int(int(values("-d")[0]) * scene["fill_share"]))
        seconds = seconds or 1
    elif scene["any_pairs"]:
        head, report = "", for_our_pairs(report)
    print(head + launched, end="", flush=True)
    if launched and " IOPS, " not in report and sys.stdout.isatty():
        warmup_s = int((values("-a") or [0])[0])
        began = time.monotonic()
        for second in range(seconds or warmup_s + int(values("-t")[0])):
            if scene["paced"]:
                time.sleep(max(0, began + second + 1 - time.monotonic()))
            label = "[warmup] " if second < warmup_s else ""
            print(f"{label}{1000:9} IOPS, {3.91:8} MiB/s", end="\r", flush=True)
    print(report, end="", flush=True)
    print(scene["stderr"], end="", file=sys.stderr, flush=True)
    if scene["lingers"]:
        time.sleep(120)
    sys.exit(scene["exit"])


main()
