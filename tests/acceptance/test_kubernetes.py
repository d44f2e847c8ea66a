"""`iofleet k8s` against a real control plane, with the pods' commands run under their limits."""

import contextlib
import json
import subprocess
from collections import Counter

import pytest
import yaml

from harness.product import IOFLEET, Server, measured, paced, wait_for, write_json
from tests.support.disks import attached, loop_disk, mounted, run
from tests.support.kubernetes import control_plane
from tests.support.pods import Pod

pytestmark = pytest.mark.long

MIB = 2**20


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as running:
        running.add_node("a")
        running.add_node("b")
        running.add_node("storage", "storage=only:NoSchedule")
        yield running


def k8s(*flags):
    command = [IOFLEET, "k8s", "--storage-class=fast", "--size=32MiB", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def apply(cluster, manifests):
    cluster.kubectl("apply", "-f-", "--validate=strict", "--warnings-as-errors", stdin=manifests)


def start(stack, cluster, pod, claims, says="is registered"):
    running = stack.enter_context(contextlib.closing(Pod(cluster, pod, claims)))
    running.command.await_text(says)
    return running


def end(cluster, namespace, pod):
    """Plays the kubelet's part, once Kubernetes wants the pod to end."""
    wait_for(lambda: pod.name in cluster.ending(namespace), f"the deletion of {pod.name}")
    done = pod.stop()
    assert done.code == 0, done.stderr
    cluster.confirm_end(namespace, pod.name)


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def drives_check(step):
    return next(check for check in step["checks"] if check["name"] == "reached_drives")


def test_pods_are_restricted_and_spread_and_one_delete_spares_the_namespace(cluster):
    cluster.create("Namespace", "team", {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.kubectl("create", "configmap", "theirs", "-n", "team")
    cluster.add_volumes(5, "fast")
    manifests = k8s("--namespace=team", "--workers=4", "--orchestrator", "--node-drives=nvme*")
    apply(cluster, manifests)
    pods = cluster.scheduled("team", 8)

    def nodes(component):
        return Counter(pod["spec"]["nodeName"] for name, pod in pods.items() if component in name)

    assert nodes("-worker-") == {"a": 2, "b": 2}
    assert nodes("-node-") == {"a": 1, "b": 1, "storage": 1}
    assert len(cluster.objects("pvc", "team")) == 5
    # Admission is on: it objects to the pods of block claims here.
    block = k8s("--namespace=team", "--name=raw", "--workers=1", "--block")
    (workers,) = (each for each in yaml.safe_load_all(block) if each["kind"] == "StatefulSet")
    pod = workers["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["name"] = "raw"
    pod["spec"]["serviceAccountName"] = "iofleet-agent"
    pod["spec"]["volumes"] += [
        {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("claim", "state")
    ]
    refused = cluster.attempt("create", "-n", "team", "-f-", stdin=json.dumps(pod))
    assert 'violates PodSecurity "restricted' in refused.stderr

    cluster.kubectl("delete", "-f-", stdin=manifests)
    wait_for(lambda: cluster.ending("team") == set(pods), "the deletion of every pod")
    cluster.confirm_end("team", *pods)
    kinds = "all,pvc,secrets,roles,rolebindings,controllerrevisions,serviceaccounts,configmaps"
    wait_for(lambda: names(cluster.objects(kinds, "team")) == ["default", "theirs"], "the rest")


def test_a_campaign_in_restricted_pods_catches_the_storages_cache(cluster, tmp_path, stack):
    # The node's drive holds the claims' images, and its page cache is the storage's cache.
    drive = stack.enter_context(loop_disk(tmp_path, 128 * MIB))
    store = stack.enter_context(mounted(drive, tmp_path / "store"))
    volumes = [stack.enter_context(loop_disk(store, 32 * MIB)) for _ in range(2)]
    claims = {"state-iofleet-orchestrator-0": tmp_path / "database"}
    for number, volume in enumerate(volumes):
        run("mkfs.ext4", "-q", "-O", "^has_journal", "-E", "lazy_itable_init=0", volume.path)
        mount = mounted(volume, tmp_path / f"claim{number}", make=False)
        claims[f"claim-iofleet-worker-{number}"] = stack.enter_context(mount)
    cluster.add_volumes(3, "fast")
    apply(cluster, k8s("--workers=2", "--orchestrator", f"--node-drives={drive.sysfs.name}"))
    pods = cluster.scheduled("iofleet", 6)
    server = start(stack, cluster, pods["iofleet-orchestrator-0"], claims, "Serving at")
    first, second = (start(stack, cluster, pods[f"iofleet-worker-{n}"], claims) for n in (0, 1))
    # Two of them, though all run on one kernel: its drive must count once.
    for name in [name for name in pods if "-node-" in name][:2]:
        start(stack, cluster, pods[name], claims)

    def iofleet(*arguments):
        with contextlib.closing(server.exec("iofleet", *arguments, "--json")) as command:
            return command.finish()

    def campaign(**options):
        write_json(tmp_path / "database/spec.yaml", paced(duration="3s", **options))
        return iofleet("run", "/var/lib/iofleet/spec.yaml")

    def fleet():
        return {worker["name"]: worker for worker in iofleet("workers").json()}

    limits = "id -u; grep CapEff /proc/self/status; touch /etc/x"
    with contextlib.closing(first.exec("sh", "-c", limits)) as shell:
        seen = shell.finish()
    assert seen.stdout.split() == ["10001", "CapEff:", "0" * 16]
    assert "Read-only file system" in seen.stderr
    before = fleet()
    assert {worker["labels"]["node"] for worker in before.values()} == {"a", "b"}

    (cached,) = measured(campaign().json(3))
    assert (cached["verdict"], drives_check(cached)["outcome"]) == ("invalid", "fail")
    assert drives_check(cached)["figures"]["read_pct"] < 5
    assert "io_uring is forbidden" in campaign(ioengine="io_uring").stdout

    cluster.kubectl("delete", "pod", "-n", "iofleet", first.name, "--wait=false")
    end(cluster, "iofleet", first)
    assert not fleet()[first.name]["online"]
    cluster.kubectl("delete", "pod", "-n", "iofleet", server.name, "--wait=false")
    end(cluster, "iofleet", server)
    pods = cluster.scheduled("iofleet", 6)
    server = start(stack, cluster, pods[server.name], claims, "Serving at")
    start(stack, cluster, pods[first.name], claims)
    wait_for(lambda: all(worker["online"] for worker in fleet().values()), "both workers")
    assert fleet().keys() == before.keys()

    for volume in volumes:
        run("losetup", "--direct-io=on", volume.path)
    done = campaign()
    (honest,) = json.loads(done.stdout)["steps"]
    assert honest["workers"]["reported"] == 2
    assert honest["scope"] == "drives"
    assert drives_check(honest)["outcome"] == "pass", drives_check(honest)
    assert drives_check(honest)["figures"]["read_pct"] == pytest.approx(100, abs=10)

    cluster.kubectl("scale", "statefulset/iofleet-worker", "-n", "iofleet", "--replicas=1")
    end(cluster, "iofleet", second)
    assert list(fleet()) == [first.name]
    kept = ["claim-iofleet-worker-0", "state-iofleet-orchestrator-0"]
    wait_for(lambda: names(cluster.objects("pvc", "iofleet")) == kept, "its claim to go")


def test_a_block_claim_is_guarded_and_known_again_on_another_device(cluster, tmp_path, stack):
    stack.enter_context(cluster.network.entered())
    server = stack.enter_context(contextlib.closing(Server(tmp_path)))
    secret = [f"--from-literal=token={server.token('agent')}"]
    cluster.add_volumes(1, "fast", "Block")
    cluster.add_volumes(1, "other")
    manifests = k8s("--name=raw", "--workers=1", "--block", "--state-class=other")
    apply(cluster, manifests)
    secret.append(f"--from-literal=url={server.url}")
    cluster.kubectl("create", "secret", "generic", "raw-agent", "-n", "raw", *secret)
    image = tmp_path / "claim.img"
    image.write_bytes(bytes(32 * MIB))

    @contextlib.contextmanager
    def on_a_node():
        # A kubelet keeps a block claim open with a loop device of its own.
        with attached(image) as device, attached(device), contextlib.ExitStack() as pod:
            claims = {"claim-raw-worker-0": device, "state-raw-worker-0": tmp_path / "state"}
            yield device, start(pod, cluster, cluster.scheduled("raw", 1)["raw-worker-0"], claims)

    def write():
        spec = paced(rw="randrw", buffer_compress_percentage=50) | {"allow_writes": True}
        answer = server.api.post("campaigns", json=spec)
        return server.result(answer.json()["id"]) if answer.is_success else answer.json()

    with on_a_node() as (device, pod):
        first = write()
        assert first["status"] == "completed", first
        assert "prepare" in [step["kind"] for step in first["steps"]]
        with open(device, "rb"):  # noqa: PTH123
            assert "is held open by process" in json.dumps(write())
        cluster.kubectl("delete", "pod", "-n", "raw", pod.name, "--wait=false")
        end(cluster, "raw", pod)
    with on_a_node() as (_, pod):
        again = write()
        assert again["status"] == "completed", again
        assert [step["kind"] for step in again["steps"]] == ["measure"]
        cluster.kubectl("delete", "-f-", "--wait=false", "--ignore-not-found", stdin=manifests)
        end(cluster, "raw", pod)
    assert server.get("hosts") == []
    wait_for(
        lambda: "raw" not in names(cluster.objects("namespaces", "raw")), "its namespace to go"
    )
