"""Whatever a worker's shell prints, the guard gives facts or names a problem."""

import base64
import gzip
import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from iofleet_agent.config import Address, Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.guard import inspection, observations, shell
from iofleet_agent.guard.ledger import Ledger
from tests.support.fuzzing import damaged, fuzz

# What a thorough inspection printed for these targets, as root.
OUTPUT = gzip.decompress((Path(__file__).parents[1] / "data/guard-output.gz").read_bytes())
TARGETS = {
    "blank device": Target("/t/blank", writable=True),
    "device with data": Target("/t/data", writable=True),
    "mounted device": Target("/t/mounted", writable=True),
    "another's file": Target("/t/file", writable=True),
    "read-only file": Target("/t/offered"),
    "missing file": Target("/t/missing", writable=True, size_bytes=2**20),
}
TAKEN = ("/t/data", "/t/mounted", "/t/file")


@pytest.fixture
def inspect(monkeypatch, tmp_path):
    monkeypatch.setattr(inspection, "sleep", lambda _: None)
    worker = Worker("w", tuple(TARGETS.values()))

    def with_output(output):
        monkeypatch.setattr(observations, "run_script", lambda *_: output)
        ledger = Ledger(tmp_path / "ledger.json")
        ledger.file.unlink(missing_ok=True)
        found = inspection.observe_until_settled(worker, worker.targets, thorough=True)
        states = inspection.examine(worker, worker.targets, ledger, thorough=True)
        facts = [inspection.machine_facts(worker, found.machine), *(each.facts for each in states)]
        json.dumps([*map(asdict, facts)], ensure_ascii=False, allow_nan=False).encode()
        return {each.path: each for each in facts[1:]}

    return with_output


def may_write(facts):
    return not (facts.problem or facts.write_refusal)


def by_record(chance, output):
    """Few records have a number, and most are alike, so damage at a random byte would miss them."""
    records = output.split(b"\0")
    keys = [tuple(record.split(b" ")[:2]) for record in records]
    for _ in range(chance.choice([1, 1, 3])):
        number = keys.index(chance.choice(sorted(set(keys))))
        head = b" ".join(keys[number]) + b" "
        value = damaged(chance, records[number][len(head) :] or b" ")
        records[number] = chance.choice([head + value] * 6 + [damaged(chance, head + value), b""])
    return b"\0".join(records)


def test_damaged_output_gives_facts_or_a_named_problem(inspect):
    assert [path for path, facts in inspect(OUTPUT).items() if not may_write(facts)] == [*TAKEN]
    fuzz(inspect, [OUTPUT], IofleetError, 200, by_record)


@pytest.mark.parametrize("sector", [b"x AAAA", b"0 A", b"-512 AA==", b"0 \xc3\xa9", b"0 !!!!", b""])
def test_a_sample_that_cant_be_read_is_not_taken_for_blank(inspect, sector):
    blank = b"\x000 sector_at 0 AA==\0"
    assert blank in OUTPUT
    output = OUTPUT.replace(blank, b"\x000 sector_at " + sector + b"\0")
    assert not may_write(inspect(output)["/t/blank"])


def test_output_that_ends_early_never_frees_what_is_taken(inspect):
    records = OUTPUT.split(b"\0")
    firsts = {tuple(record.split(b" ")[:2]): n for n, record in enumerate(records)}
    for count in sorted(firsts.values())[::2]:
        try:
            found = inspect(b"\0".join(records[:count]))
        except IofleetError:
            continue
        assert not any(may_write(found[path]) for path in TAKEN), records[count]


def test_a_servers_damaged_answer_is_refused_or_as_long_as_it_said(monkeypatch):
    said = OUTPUT[:500] + b"end of script\n"
    text = base64.b64encode(said).decode()
    words = [*(text[at : at + 240] for at in range(0, len(text), 240)), f"length:{len(said)}"]

    def read(answer):
        heard = SimpleNamespace(messages=answer.decode(errors="replace").splitlines())
        monkeypatch.setattr(shell, "exchange", lambda *_: heard)
        output = shell.run_script(Worker("w", (), Address("127.0.0.1", 1)), "true")
        assert len(output) == 500

    fuzz(read, ["\n".join(f"bad iolog2: {word}" for word in words).encode()], IofleetError, 500)
