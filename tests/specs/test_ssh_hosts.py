"""What `--ssh` and a workers file's `ssh:` are read as. Nothing here connects."""

import io
import json

import pytest

from iofleet.cli.own_agents import OwnAgents
from iofleet.cli.ssh import failures
from iofleet.cli.ssh.destination import Destination, parse_destination
from iofleet.cli.ssh.hosts import SshFlags, from_file, from_flags
from iofleet.errors import InputError
from iofleet.specs.parser import Overrides, parse_spec
from iofleet_agent.contract import ssh_link
from iofleet_agent.workers_file import from_document, load_workers


def hosts_of(*names, targets=("/dev/vdb",), writable=False, **flags):
    return from_flags(SshFlags(names, **flags), targets, writable=writable, destroy=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("node1", Destination("node1")),
        ("me@corp@node1.lab:2222", Destination("node1.lab", "me@corp", 2222)),
        ("root@[2001:db8::1]:22", Destination("2001:db8::1", "root", 22)),
        ("2001:db8::1", Destination("2001:db8::1")),
    ],
)
def test_the_forms_of_a_host(text, expected):
    assert parse_destination(text) == expected


@pytest.mark.parametrize(
    "name", ["", "-v", "-l@a", "me@-v", "a b", "a;b", "$a", "`a`", "a\nb", "a%h", "a:0", "a:b", "é"]
)
def test_a_name_never_becomes_an_option_or_shell_text(name):
    with pytest.raises(InputError, match=r"(?s)--ssh .* (is not a host|has no valid port)"):
        hosts_of(name)


def test_a_target_is_read_only_unless_writes_are_allowed(tmp_path):
    (tmp_path / "list").write_text("# the rack\nnode1\nroot@node2:2222  # far\n")
    for writable in (False, True):
        hosts = hosts_of(f"@{tmp_path}/list", writable=writable, target_size="1GiB")
        configs = [from_document(host.workers, tmp_path) for host in hosts]
        assert [config.host for config in configs] == ["node1", "node2-2222"]
        (target,) = configs[1].workers[0].targets
        offer = target.path, target.writable, target.size_bytes, target.destroy_existing_data
        assert offer == ("/dev/vdb", writable, 2**30, False)


def test_hosts_of_a_file_share_its_other_keys(tmp_path):
    path = tmp_path / "fleet.yaml"
    path.write_text(
        "cluster: lab\nsudo: true\nworkers: [{targets: [/dev/vdb]}]\nhosts:\n"
        "  - ssh: [a, b]\n  - {ssh: me@c, host: store, sudo: false, workers: []}\n"
        "  - ssh: d\n    nicks: [eth0]\n"
    )
    *sound, last = from_file(path, SshFlags())
    configs = [from_document(host.workers, tmp_path) for host in sound]
    assert [(c.host, c.cluster, len(c.workers)) for c in configs] == [
        ("a", "lab", 1),
        ("b", "lab", 1),
        ("store", "lab", 0),
    ]
    assert [host.destination.sudo for host in sound] == [True, True, False]
    with pytest.raises(InputError, match=r'fleet\.yaml:8: unknown key "nicks"'):
        from_document(last.workers, tmp_path)
    # This machine must never offer its own disks under the paths that are meant for others.
    with pytest.raises(InputError, match="an agent offers only its own host"):
        load_workers(path)


@pytest.mark.parametrize(
    ("own", "error"),
    [
        (OwnAgents(ssh=SshFlags(["a"])), "add --target PATH"),
        (OwnAgents(None, ["/x"], ssh=SshFlags(["a", "root@a"])), 'the host "a" twice'),
        (OwnAgents(None, ["x"], ssh=SshFlags(["a"])), "write it from /"),
        (OwnAgents(None, ["/x/"], ssh=SshFlags(["a"])), "add --target-size SIZE and --allow"),
        (OwnAgents(None, ["/x"], ssh=SshFlags(["a"], target_size="big")), '--target-size "big"'),
        (OwnAgents(None, ["/x"], False, True, SshFlags(["a"])), "with --target and --allow"),
        (OwnAgents("/w", ["/x"], ssh=SshFlags(["a"])), "give --ssh or --workers"),
        (OwnAgents(ssh=SshFlags(sudo=True)), "go with --ssh"),
    ],
)
def test_flags_that_do_not_fit_are_refused(own, error):
    with pytest.raises(InputError, match=error):
        own.check()


def test_a_fleet_file_that_cannot_be_read_is_not_blamed_on_the_flags(tmp_path):
    path = tmp_path / "fleet.yaml"
    with pytest.raises(InputError, match="No such file"):
        OwnAgents(str(path), ssh=SshFlags(sudo=True)).check()
    path.write_text("hosts:\n  - ssh: a\n    ssh: b\n")
    with pytest.raises(InputError, match=r'fleet\.yaml:3: "ssh" is already set'):
        OwnAgents(str(path), ssh=SshFlags(sudo=True)).check()


def test_an_inventory_gives_its_groups_and_how_to_reach_them(tmp_path):
    path = tmp_path / "hosts.ini"
    path.write_text(
        "[osds]\nosd1 ansible_host=192.0.2.1 ansible_port=2222 ansible_become=yes\n[mons]\nmon1\n"
        "[ceph:children]\nosds\n[ceph:vars]\nansible_user=me\nansible_ssh_common_args=-J gate\n"
    )
    (host,) = hosts_of("ceph", "osd1", inventory=str(path))
    assert host.name == "osd1"
    assert host.destination == Destination("192.0.2.1", "me", 2222, True, None, ("-J", "gate"))


def test_resume_keeps_the_offer_but_not_the_consent_to_destroy():
    own = OwnAgents(None, ["/x"], True, True, SshFlags(["a"], sudo=True))
    assert OwnAgents.from_record(own.to_record()) == OwnAgents(None, ["/x"], True, False, own.ssh)
    released = json.dumps(["--workers=/w", "--target=/x=y", "--allow-writes"])
    assert OwnAgents.from_record(released) == OwnAgents("/w", ["/x=y"], True)


def test_a_selector_narrows_the_hosts_of_a_run():
    spec = b"workers: {host: [b, z]}\ntests: [{rw: read}]"
    assert parse_spec(spec, "s", Overrides(host="a,b")).workers == {"host": ["b"]}


def test_a_changed_host_key_is_not_taken_for_an_unknown_one():
    said = ["@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @", "Host key verification failed."]
    assert "find out why" in failures.explain(255, said, "ssh a")


def test_half_a_message_is_no_message():
    whole = ssh_link.encode("answer", b"body", id=1)
    assert ssh_link.receive(io.BytesIO(whole))[1] == b"body"
    assert all(ssh_link.receive(io.BytesIO(whole[:n])) is None for n in range(len(whole)))
    with pytest.raises(ValueError, match="'welcome' is no message"):
        ssh_link.receive(io.BytesIO(b"welcome\n"))
