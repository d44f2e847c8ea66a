"""A new kind of target needs only its class and its row in the table."""

from dataclasses import replace

import pytest

from iofleet_agent.config import Target
from iofleet_agent.targets.path import PathKind
from iofleet_agent.targets.table import KINDS
from iofleet_agent.workers_file import load_workers
from tests.support.bench import MIB, bench_on


class FolderKind(PathKind):
    @staticmethod
    def read(node, worker, folder):
        path = folder / node.mapping()["folder"].text() / "bench.dat"
        return Target(str(path), writable=True, size_bytes=MIB, kind="folder")

    def guard(self, worker, targets, *, thorough):
        refusal = "it is locked" if (self.data_dir.parent / "lock").exists() else None
        states = super().guard(worker, targets, thorough=thorough)
        return [replace(each, facts=replace(each.facts, write_refusal=refusal)) for each in states]


@pytest.fixture
def targets(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "folder", FolderKind)
    one, two = (f"{{path: {name}, writable: true, size: 1MiB}}" for name in ("one", "two"))
    (tmp_path / "workers.yaml").write_text(f"workers: [{{targets: [{one}, {{folder: .}}, {two}]}}]")
    return load_workers(tmp_path / "workers.yaml").workers[0].targets


def test_a_worker_fills_targets_of_two_kinds_unless_either_refuses(targets, tmp_path):
    assert [each.kind for each in targets] == ["path", "folder", "path"]
    with bench_on("local", tmp_path) as bench:
        (tmp_path / "lock").touch()
        assert bench.fill(*targets).error == "it is locked"
        assert not (tmp_path / "one").exists()
        (tmp_path / "lock").unlink()
        found = bench.fill(*targets).facts.targets
    assert [(each.path, each.filled) for each in found] == [(each.path, True) for each in targets]
