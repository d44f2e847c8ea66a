"""Each worker makes a scratch file of its own in a directory."""

from pathlib import Path

import pytest

from iofleet_agent.contract.errors import InputError
from iofleet_agent.workers_file import load_workers
from tests.support.bench import MIB, bench_on, digest, plant


def offer(folder, entry, *, cluster="lab", host="node1", name="a", more=""):
    file = folder / "workers.yaml"
    worker = f"{{name: '{name}', {more} targets: [{entry}]}}"
    file.write_text(f"cluster: {cluster}\nhost: {host}\nworkers: [{worker}]")
    return load_workers(file).workers[0].targets[0]


def entry(directory, size="1MiB"):
    return f"{{directory: {directory}, size: {size}, writable: true}}"


def test_the_name_is_stable_and_no_other_worker_has_it(tmp_path):
    first = offer(tmp_path, entry("/mnt/bench"))
    # A change of name would leave every user's filled files behind.
    assert first.path == "/mnt/bench/iofleet-node1-a-51d553ac.dat"
    assert offer(tmp_path, entry("/mnt//bench/", "2MiB")).path == first.path
    others = [
        {"cluster": "other"},
        {"host": "node2"},
        {"name": "b"},
        {"name": "a-b"},
        {"name": "a:b"},
        {"host": "node1-a", "name": "b"},
    ]
    paths = {offer(tmp_path, entry("/mnt/bench"), **each).path for each in others}
    assert len(paths | {first.path}) == len(others) + 1


@pytest.mark.parametrize(
    ("text", "more", "error"),
    [
        ("{directory: /mnt, writable: true}", "", "needs the size of the file"),
        ("{directory: /mnt, size: 1GiB}", "", 'needs "writable: true"'),
        ("{directory: /mnt, size: 1GiB, writable: true, shared: true}", "", 'unknown key "shared"'),
        (entry("'/my mount'"), "", "is not a path that fio reads safely"),
        (entry("''"), "", "is empty"),
        (entry("bench"), "server: 192.0.2.1,", "is relative, but lies on a fio server"),
        (f"{entry('/mnt')}, {entry('/mnt/')}", "", "is already on line 3"),
    ],
)
def test_a_faulty_entry_is_refused(tmp_path, text, more, error):
    with pytest.raises(InputError, match=f"workers.yaml:3: .*{error}"):
        offer(tmp_path, text, more=more)


@pytest.mark.parametrize("driver", ["local", pytest.param("wire", marks=pytest.mark.long)])
def test_the_file_is_a_scratch_file_like_any_other(tmp_path, driver):
    mount = tmp_path / "mount"
    target = offer(tmp_path, entry(mount))
    with bench_on(driver, tmp_path) as bench:
        assert "nor can its directory be found" in bench.fill(target).error
        mount.mkdir()
        assert "has no room" in bench.fill(offer(tmp_path, entry(mount, "900TiB"))).error
        (facts,) = bench.fill(target, allow_writes=False).facts.targets
        assert (facts.ours, facts.filled, facts.size_bytes) == (True, True, MIB)
        assert set(mount.iterdir()) == {Path(target.path), Path(f"{target.path}.iofleet")}
        plant(target.path)
        before = digest(target.path)
        assert bench.load(target).status == "refused"
        assert digest(target.path) == before
