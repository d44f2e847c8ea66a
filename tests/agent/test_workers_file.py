import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iofleet_agent.addresses import parse_address
from iofleet_agent.config import PATH_PATTERN, Address, HostConfig, Target, Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.workers_file import load_workers

FULL = """\
host: node1
cluster: lab
drives: []
workers:
  - name: vm01
    server: 192.0.2.11:8765
    labels: {role: vm, rack: 010}
    targets:
      - {path: /dev/disk/by-id/virtio-bench01, writable: true, serial: 0042}
      - {path: /mnt/scratch/bench.dat, size: 4GiB, writable: yes}
      - {path: /dev/vdc, writable: true, destroy_existing_data: true}
      - /dev/vdd
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        path = tmp_path / "w"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_workers(path, **options)

    return load


@pytest.mark.parametrize("text", [FULL, "\ufeff" + FULL.replace("\n", "\r\n"), "---\n" + FULL])
def test_a_full_file(load, text):
    targets = (
        Target("/dev/disk/by-id/virtio-bench01", True, serial="0042"),
        Target("/mnt/scratch/bench.dat", True, 4 * 2**30),
        Target("/dev/vdc", True, destroy_existing_data=True),
        Target("/dev/vdd"),
    )
    labels = {"role": "vm", "rack": "010"}
    worker = Worker("vm01", targets, Address("192.0.2.11", 8765), labels, host="node1")
    assert load(text) == HostConfig("node1", "lab", (worker,), ())


def test_allow_writes_opens_nothing_that_a_workers_file_does_not(load):
    assert load(FULL, allow_writes=True) == load(FULL)


@pytest.mark.parametrize("text", ["workers:", "workers: []", "drives: []", '{"workers":[]}'])
def test_a_storage_node_has_no_workers(load, text, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "Ann's box")
    config = load(text)
    assert (config.host, config.cluster, config.workers) == ("Ann-s-box", "default", ())


def test_a_relative_path_starts_at_the_file_and_a_local_worker_is_named_for_its_host(
    load, tmp_path
):
    config = load("host: h\nworkers: [{targets: [./sub//a.dat]}]")
    assert config.workers == (Worker("h", (Target(f"{tmp_path.resolve()}/sub/a.dat"),), host="h"),)


def test_a_folder_that_fio_would_misread_is_refused(tmp_path):
    path = tmp_path / "my files" / "w"
    path.parent.mkdir()
    path.write_text("workers: [{targets: [a.dat]}]")
    with pytest.raises(InputError, match=r'w:1: targets "a.dat" lies in ".*my files"'):
        load_workers(path)


def test_two_names_of_one_local_target_are_refused(load, tmp_path):
    (tmp_path / "link").symlink_to("a.dat")
    with pytest.raises(InputError, match=r"w:3: the target .*link is already on line 2"):
        load("workers:\n- {name: a, targets: [a.dat]}\n- {name: b, targets: [link]}")


@pytest.mark.parametrize(
    ("worker", "message"),
    [
        ("{name: a, targets: [/y]}", 'a worker named "a" is already on line 2'),
        ("{server: 'H,8765', targets: [//x]}", "the target /x on h:8765 is already on line 2"),
        ("{name: b}", 'worker "b" has no targets'),
        ("{name: b, target: /y}", 'unknown key "target"; did you mean "targets"?'),
        ("{name: .., targets: [/y]}", 'name ".." is not a plain name'),
        ("{name: a/b, targets: [/y]}", 'name "a/b" is not a plain name'),
        ("{server: , targets: [/y]}", "server has no value"),
        ("{server: g, targets: [y]}", 'targets "y" is relative'),
        ("{targets: ['/a b']}", 'targets "/a b" is not a path that fio reads safely'),
        ('{targets: ["/a\\n"]}', 'targets "/a\n" is not a path'),
        ("{targets: [/mnt/]}", 'targets "/mnt/" is a folder'),
        ("{targets: [{size: 1G}]}", 'targets lacks "path"'),
        ("{targets: [{path: /y, size: 4}]}", 'size "4" is out of range'),
        ("{targets: [{path: /y, writable: maybe}]}", 'writable "maybe" is neither true nor'),
        ("{targets: [{path: /y, destroy_existing_data: true}]}", "destroy_existing_data needs"),
        ("{targets: [/y], labels: {host: x}}", 'every worker has the label "host" already'),
    ],
)
def test_a_bad_worker_is_refused_by_line(load, worker, message):
    with pytest.raises(InputError, match=re.escape(f"/w:3: {message}")):
        load(f"workers:\n- {{name: a, server: h, targets: [/x]}}\n- {worker}\n")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("VM1", "vm1:8765"),
        ("vm1.example:9", "vm1.example:9"),
        ("192.0.2.1,9", "192.0.2.1:9"),
        ("ip:192.0.2.1,9", "192.0.2.1:9"),
        ("ip:vm1", "vm1:8765"),
        ("sock://run/./a,1:2", "sock:/run/a,1:2"),
        ("ip6:::1,9", "[::1]:9"),
        ("[2001:DB8:0::1]:9", "[2001:db8::1]:9"),
        ("2001:db8::1", "[2001:db8::1]:8765"),
        ("fe80::1%eth0", "[fe80::1%eth0]:8765"),
    ],
)
def test_addresses(text, address):
    assert str(parse_address(text)) == address


BAD_SOCKETS = ["sock:", "sock:s", "sock:/run/", "sock:/a\0b", "sock:/" + "é" * 54]


@pytest.mark.parametrize(
    "text",
    ["", ",9", "h:", "h:0", "h:65536", "h:x", "a b", "10.1", "http://h", "a..b", *BAD_SOCKETS],
)
def test_bad_addresses(text):
    with pytest.raises(ValueError, match=r"; (write|use|start) "):
        parse_address(text)


@pytest.mark.parametrize("writable", [False, True])
def test_a_host_list(load, writable):
    text = "\ufeff# rack: 1\r\nvm1  # note: slow\r\n\r\nip:vm1,9\r\n[::1]:9\r\n2001:db8::\r\n"
    workers = load(text, targets=["/a", "/b"], allow_writes=writable).workers
    assert [worker.name for worker in workers] == ["vm1", "vm1:9", "::1-9", "2001:db8::"]
    assert {w.targets for w in workers} == {(Target("/a", writable), Target("/b", writable))}


def test_only_a_writable_host_list_takes_the_flag_that_destroys_data(load):
    flags = {"allow_writes": True, "destroy_existing_data": True}
    (worker,) = load("vm1", targets=["/a"], **flags).workers
    assert worker.targets == (Target("/a", True, destroy_existing_data=True),)
    with pytest.raises(InputError, match="needs --allow-writes"):
        load("vm1", targets=["/a"], destroy_existing_data=True)
    with pytest.raises(InputError, match="set destroy_existing_data: true on each target"):
        load(FULL, **flags)


def test_a_host_list_of_sockets(load):
    workers = load("sock:/run/a/fio.sock\nsock:/run/b/fio.sock\n", targets=["/a"]).workers
    assert {worker.name: str(worker.server) for worker in workers} == {
        "run-a-fio.sock": "sock:/run/a/fio.sock",
        "run-b-fio.sock": "sock:/run/b/fio.sock",
    }


@pytest.mark.parametrize(
    ("text", "targets", "message"),
    [
        ("vm1", [], "names no disk; add --target PATH"),
        ("vm1", ["a"], '--target "a" is relative'),
        ("vm1", ["/a", "/a"], '--target "/a" is given twice'),
        ("vm1\n\nvm1:8765", ["/a"], "w:3: the target /a on vm1:8765 is already on line 1"),
        ("vm1\nvm2 vm3", ["/a"], 'w:2: server "vm2 vm3" is not a server\'s address'),
        (FULL, ["/a"], "leave out --target"),
        ("# nothing\n", ["/a"], "the document is empty"),
        ("- vm1", [], 'put the list under "workers:"'),
    ],
)
def test_a_bad_host_list(load, text, targets, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text, targets=targets)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file or directory; check the --workers path"):
        load_workers(tmp_path / "none")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, len(FULL)), st.integers(0, 200), st.text("[]{}:,-#&*!%/. \na0", max_size=6))
def test_any_damage_gives_a_configuration_or_an_input_error(tmp_path_factory, at, cut, text):
    path = tmp_path_factory.getbasetemp() / "damaged-workers"
    path.write_text(FULL[:at] + text + FULL[at + cut :])
    try:
        config = load_workers(path)
    except InputError:
        return
    assert all(t.path.startswith("/") for worker in config.workers for t in worker.targets)


def test_what_to_record_may_be_listed_or_left_out(load):
    config = load("processes: [ceph-osd, 'storpool_*', ceph-osd]\nnics: bond0")
    assert (config.processes, config.nics) == (("ceph-osd", "storpool_*"), ("bond0",))
    assert (config.drives, load("drives: []").drives, load("drives: []").nics) == (None, (), None)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("drives: [w]", "is not a block device"),
        ("drives: [gone]", "can't be found"),
        ("drives:", 'write "drives: \\[\\]"'),
        ("processes: [/usr/bin/osd]", "without its folder"),
        ("nics: [../x]", "is not an interface's name"),
    ],
)
def test_what_cannot_be_recorded_is_refused_with_its_line(load, line, complaint):
    with pytest.raises(InputError, match=f"w:2: .*{complaint}"):
        load(f"host: a\n{line}")


def test_actions(load, tmp_path):
    (tmp_path / "mend").touch(0o755)
    text = "host: h\nactions:\n  a: {do: [sh, '', 010], undo: [./mend], timeout: 2m, affects: x}"
    (action,) = load(text).actions
    assert re.fullmatch("/.*/sh", action.do[0])
    assert (action.do[1:], action.undo) == (("", "010"), (str(tmp_path / "mend"),))
    assert (action.timeout_s, action.affects) == (120, ("x",))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ("[a]", "actions must be a mapping"),
        ("{a b: {do: [sh]}}", 'action "a b" is not a plain name'),
        ("{a: [sh]}", 'action "a" lacks "do"'),
        ("{a: {undo: [sh]}}", 'action "a" lacks "do"'),
        ("{a: {do: sh -c true}}", 'do of action "a" is one string'),
        ("{a: {do: [sh -c true]}}", "put commas between the words"),
        ("{a: {do: []}}", 'do of action "a" names no program'),
        ("{a: {do: [sh], undo: }}", 'undo of action "a" names no program'),
        ("{a: {do: [sh, null]}}", "quote it"),
        ("{a: {do: [sh], undo: [no-such]}}", 'undo "no-such" is not a program on the agent'),
        ("{a: {do: [./w]}}", "is not a file that the agent may execute"),
        ("{a: {do: [sh], timeout: 0}}", "is out of range"),
        ("{a: {do: [sh], affects: [a/b]}}", 'affects "a/b" is not a plain name'),
        ("{a: {do: [sh], affects: }}", "affects has no value"),
        ("{a: {do: [sh], und: [sh]}}", 'did you mean "undo"?'),
    ],
)
def test_bad_actions(load, actions, message):
    with pytest.raises(InputError, match=f"w:2: .*{re.escape(message)}"):
        load(f"host: h\nactions: {actions}")


def test_workers_and_clusters_may_be_named_in_any_script(load):
    target = "{directory: /mnt, size: 1GiB, writable: true}"
    workers = [f"{{name: {name}, targets: [{target}]}}" for name in ("Bu\u0308ro 1", "甲", "乙")]
    config = load(f"host: h\ncluster: Köln\nworkers: [{', '.join(workers)}]")
    assert (config.cluster, [w.name for w in config.workers]) == ("Köln", ["Büro 1", "甲", "乙"])
    paths = {worker.targets[0].path for worker in config.workers}
    assert len(paths) == 3
    assert all(re.fullmatch(PATH_PATTERN, path) for path in paths)


def test_a_host_list_may_be_pasted(load):
    pasted = load("```\n192.0.2.1\xa0\n```\n", targets=["/dev/vdb"])
    assert pasted == load("192.0.2.1", targets=["/dev/vdb"])
