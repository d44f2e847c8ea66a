"""Seeded damage to real inputs. IOFLEET_FUZZ=N makes a round N times as long, on other seeds."""

import os
import random
import re
import time
import traceback

import pytest

SCALE = int(os.environ.get("IOFLEET_FUZZ", "1"))
_SLOWEST_S = 5
_VALUES = [
    *(b"", b"0", b"1", b"-1", b"0.0", b"0.5", b"1e-320", b"1e308", b"1e999", b"nan", b"inf"),
    *(b"NaN", b"-Infinity", b"null", b"true", b"[]", b"{}", b'""', b'"x"', b"[1, 2]", b"0x10"),
    *(b"65536", b"4294967296", b"18446744073709551616", b"9" * 400, b"9" * 5000, b"0k", b"99P"),
    *("²".encode(), "٣".encode(), b"100%", b"1/0", b"9^999999", b'"\\ud800"', b'"\\u0000"'),
]
_JUNK = [bytes([byte]) for byte in b"\0\xff\n\r\t \"'\\,;:=.-#&*!|%$()[]{}/"]
_JUNK += [b"[" * 3000, b" " * 3000, b"<<: *a\n", b"\xff\xfe", b"\x1f\x8b"]
_TOKEN = re.compile(rb'"[^"\n]{0,40}"|[\w.]+')
_NUMBER = re.compile(rb"[0-9][0-9.]*")


def damaged(chance, data):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        data = _damaged_once(chance, data)
    return data


def _damaged_once(chance, data):
    at, how = chance.randrange(len(data) + 1), chance.random()
    found = (_NUMBER if how < 0.35 else _TOKEN).search(data, data.rfind(b" ", 0, at) + 1)
    if how < 0.6 and found:
        other = _TOKEN.search(data, chance.randrange(len(data)))
        value = other[0] if how > 0.5 and other else chance.choice(_VALUES)
        return data[: found.start()] + value + data[found.end() :]
    if how < 0.65 and found:
        return data.replace(found[0], chance.choice(_VALUES)[:30])
    if how < 0.8:
        lines = data.split(b"\n")
        here, there = (chance.randrange(len(lines)) for _ in range(2))
        lines[here : here + chance.choice([0, 1, 1, 5])] = chance.choice([[], [lines[there]]])
        return b"\n".join(lines)
    junk = chance.choice([*_JUNK, chance.randbytes(4)])
    return data[:at] + junk + data[at + chance.choice([0, 1, len(junk), 50, len(data)]) :]


def fuzz(read, samples, named, rounds, damage=damaged):
    """Fails if damage to a sample makes `read` slow, or gets an error out that isn't `named`."""
    for sample in samples:
        read(sample)
    chance, faults = random.Random(SCALE), {}
    for number in range(rounds * SCALE):
        data, began_s = damage(chance, samples[number % len(samples)]), time.thread_time()
        try:
            read(data)
        except named:
            pass
        except Exception as fault:
            ours = [f for f in traceback.extract_tb(fault.__traceback__) if "iofleet" in f.filename]
            place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else "the test"
            faults.setdefault(f"{place}: {type(fault).__name__}", f"{fault!s:.150} ({number})")
        if time.thread_time() - began_s > _SLOWEST_S:
            faults[f"round {number}"] = f"is slow: {data!r:.300}"
    if faults:
        pytest.fail("\n".join(f"{place}: {what}" for place, what in faults.items()), pytrace=False)
