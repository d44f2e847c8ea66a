"""SPDK workers whose program replays what the real one printed."""

import functools
import gzip
import json
import shlex
import sys
from pathlib import Path

_HERE = Path(__file__).parent


@functools.cache
def recordings():
    return json.loads(gzip.decompress((_HERE.parent / "data/spdk/perf.json.gz").read_bytes()))


def stand_in(directory, recording="randread-LL", **scene):
    """A program that prints the recording, with 1,000 IOPS as its progress unless that has its own.

    paced: its progress takes real seconds.   seconds: how many there are, if it is cut short.
    any_pairs: its rows follow its command.   deaf: it ignores SIGTERM.
    lingers: it doesn't end after its report.
    sizes: of its namespaces, by number.      fill_share: how much of its count a fill reaches.
    """
    usual = dict.fromkeys(["paced", "seconds", "any_pairs", "deaf", "lingers"], False)
    usual |= {"sizes": {}, "fill_share": 1}
    program = directory / "perf"
    scene_file = program.with_suffix(".json")
    scene_file.write_text(json.dumps(recordings()[recording] | usual | scene))
    command = shlex.join([sys.executable, "-IS", str(_HERE / "perf_stand_in.py"), str(scene_file)])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program


def runs_of(program):
    """The process id and arguments of each time that it was started."""
    log = program.with_suffix(".runs")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def tcp_target(subsystem=1, namespace=1, **more):
    nqn = f"nqn.2016-06.io.spdk:cnode{subsystem}"
    return {"tcp": "127.0.0.1:4420", "nqn": nqn, "namespace": namespace, **more}


def perf_worker(program, targets=None, name="fast"):
    return {"name": name, "spdk": {"perf": str(program)}, "targets": targets or [tcp_target()]}


WRITABLE = {"writable": True, "destroy_existing_data": True}
