"""What needs no cluster. tests/acceptance/test_kubernetes.py has the rest."""

import contextlib
import json
from dataclasses import replace

import psycopg
import pytest
import yaml
from psycopg.rows import dict_row
from typer.testing import CliRunner

from iofleet.cli.app import app
from iofleet.errors import InputError
from iofleet.planning.placement import choose_workers
from iofleet.store import tokens
from iofleet_agent.host.drives import block_number
from iofleet_agent.pod import owner
from iofleet_agent.pod.node_drives import matching_drives
from tests.support.kernel_tree import PCI, KernelTree
from tests.support.models import member

USUAL = ["k8s", "--storage-class=fast", "--workers=12", "--size=50GiB"]


def k8s(*flags):
    return CliRunner().invoke(app, [*USUAL, *flags], catch_exceptions=False)


def by_kind(*flags):
    return {each["kind"]: each for each in yaml.safe_load_all(k8s(*flags).stdout)}


def test_the_usual_manifests_hold_no_secret_and_say_how_to_make_it(monkeypatch):
    monkeypatch.setenv("IOFLEET_TOKEN", "iof_admin")
    done, objects = k8s(), by_kind()
    assert "iof_" not in done.stdout
    assert "create secret generic iofleet-agent" in done.stderr
    assert list(objects) == ["Namespace", "ServiceAccount", "Role", "RoleBinding", "StatefulSet"]
    (claim,) = objects["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["resources"] == {"requests": {"storage": "50Gi"}}
    assert json.loads(k8s("--json").stdout)["items"] == list(objects.values())


def test_a_file_that_gets_a_token_is_closed_to_other_accounts(tmp_path):
    path = tmp_path / "iofleet.yaml"
    for flags, mode in (([], 0o644), (["--orchestrator"], 0o600)):
        with path.open("w") as file, contextlib.redirect_stdout(file):
            path.chmod(0o644)
            app([*USUAL, *flags], standalone_mode=False)
        assert ("iof_" in path.read_text(), path.stat().st_mode & 0o777) == (bool(flags), mode)


def test_a_namespace_that_exists_is_never_among_what_is_deleted():
    objects = by_kind("--namespace=prod", "--orchestrator", "--node-drives=*")
    assert {each["metadata"].get("namespace") for each in objects.values()} == {"prod"}


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--size=50x"], '--size "50x" is not a size'),
        (["--size=50"], "at least 16MiB"),
        (["--workers=0"], "give 1 or more"),
        (["--name=kube-system"], "give --namespace kube-system instead"),
        (["--name=Bench"], '--name "Bench" is not valid'),
        (["--storage-class="], "kubectl get storageclass"),
        (["--node-drives=$(POD_NAME)"], "write a name or a model"),
        (["--url=http://127.0.0.1:8080"], "would lead each pod to itself"),
        (["--url=fleet:8080"], "is not an address"),
        (["--url=http://fleet:8080", "--orchestrator"], "keep one"),
    ],
)
def test_bad_flags_are_named(flags, error):
    with pytest.raises(InputError) as refusal:
        k8s(*flags)
    assert error in str(refusal.value)


def test_a_pattern_selects_a_nodes_own_drives_and_never_a_claims_device(tmp_path):
    tree = KernelTree(tmp_path)
    for name, under, files in (
        ("nvme0n1", PCI, {"device/model": "Boot 1", "device/transport": "pcie"}),
        ("nvme1n1", PCI, {"device/model": "Fast 9", "device/transport": "pcie"}),
        ("nvme2n1", "virtual/nvme", {"device/model": "Fast 9", "device/transport": "tcp"}),
        ("sda", "platform/host2/session1/target2", {"device/model": "VIRTUAL-DISK"}),
        ("rbd0", "rbd/0/block", {"device/pool": "rbd"}),
        ("dm-0", "virtual/block", {}),
    ):
        tree.disk(name, files | {"size": 8}, under=under)
    assert matching_drives(tmp_path, ["*"]) == ["/sys/block/nvme0n1", "/sys/block/nvme1n1"]
    assert matching_drives(tmp_path, ["Fast*"]) == ["/sys/block/nvme1n1"]
    assert matching_drives(tmp_path, ["sda", "sdz"]) == ["/sys/block/sda"]
    assert block_number("/sys/block/no-such-drive") is None


@pytest.mark.parametrize(
    ("status", "spec", "unwanted"),
    [
        (200, {"replicas": 3}, False),
        (200, {"replicas": 2}, True),
        (200, {"replicas": 2, "ordinals": {"start": 1}}, False),
        (200, {}, False),
        (404, {}, True),
        (503, {"replicas": 0}, False),
    ],
)
def test_a_pod_leaves_only_if_kubernetes_wants_it_no_more(monkeypatch, status, spec, unwanted):
    body = json.dumps({"kind": "StatefulSet", "metadata": {}, "spec": spec})
    monkeypatch.setattr(owner, "_get", lambda _: (status, body))
    assert owner.is_unwanted("statefulsets/iofleet-worker", "iofleet-worker-2") is unwanted


def test_some_of_the_workers_are_spread_over_nodes_and_not_over_pods():
    pods = [member(n, f"w{n}", labels={"node": node}) for n, node in enumerate("aabb")]
    assert [each.node for each in choose_workers({"worker_count": 2}, pods)] == ["a", "b"]
    assert replace(pods[0], host="server").node == "server"


def test_a_secrets_new_token_takes_the_place_of_the_old_but_not_of_a_revoked_one(server):
    old, new = (f"iof_{digit * 64}" for digit in "12")
    with psycopg.connect(server.database_url, row_factory=dict_row) as db:
        tokens.adopt_agent_token(db, old, "given")
        first = tokens.find_token(db, old)
        tokens.adopt_agent_token(db, new, "given")
        assert tokens.find_tokens(db, [old, new]) == [None, first]
        tokens.revoke_token(db, first.id)
        tokens.adopt_agent_token(db, new, "given")
        assert tokens.find_token(db, new) is None
        with pytest.raises(InputError, match="given is not a token"):
            tokens.adopt_agent_token(db, "password", "given")
        db.rollback()
