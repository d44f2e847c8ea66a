"""How soon hosts are ready over ssh."""

from __future__ import annotations

import contextlib
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from benchmarks.figures import show, spread
from harness.product import Server, wait_for
from harness.ssh_hosts import SshHost, SshNetwork
from iofleet.cli.client import Client
from iofleet.cli.ssh.agents import ssh_agents
from iofleet.cli.ssh.hosts import SshFlags, from_flags

_TARGET = "/var/lib/target.dat"


def run(hosts: int = 32, times: int = 3) -> None:
    """Until every agent has inspected its target and registered, against a bare Python. As root."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="iofleet-bench-")))
        folder.chmod(0o755)
        network = SshNetwork(folder / "ssh", stack)
        made = [network.add_host(f"node{number}") for number in range(hosts)]
        # Threads that begin from here on are in the client's namespace too.
        stack.enter_context(network.entered())
        server = stack.enter_context(contextlib.closing(Server(folder)))
        client = stack.enter_context(contextlib.closing(Client(server.url, server.admin_token)))
        flags = SshFlags([host.name for host in made], target_size="8MiB")
        offers = from_flags(flags, [_TARGET], writable=True, destroy=False)

        def bare(_: contextlib.ExitStack) -> None:
            ssh = ("ssh", "-n", "-F", str(network.config))
            started = [subprocess.Popen([*ssh, h.name, "python3 -c pass"]) for h in made]
            assert [each.wait() for each in started] == [0] * hosts

        def agents(until: contextlib.ExitStack) -> None:
            until.enter_context(ssh_agents(client, offers, network.config))

        rounds = [(_cost(bare, made), _cost(agents, made)) for _ in range(times)]
        for index, name in enumerate(("ssh HOST python3 -c pass", "agents ready")):
            clock, own, theirs = zip(*(each[index] for each in rounds), strict=True)
            show(f"{hosts} × {name}", spread(clock))
            show("  CPU of the command and its ssh", spread(own))
            show("  CPU of the hosts", spread(theirs))
        show("ratio, by the clock (target: 3)", spread([b[0] / a[0] for a, b in rounds], "×"))
        show("ratio, by CPU", spread([sum(b[1:]) / sum(a[1:]) for a, b in rounds], "×"))


def _cost(
    work: Callable[[contextlib.ExitStack], None], hosts: Sequence[SshHost]
) -> tuple[float, float, float]:
    """The time until it is ready; then CPU seconds here and on the hosts, with its end."""
    own_s, theirs_s, began = _own_cpu_s(), _hosts_cpu_s(hosts), time.perf_counter()
    with contextlib.ExitStack() as until:
        work(until)
        took_s = time.perf_counter() - began
    own_s = _own_cpu_s() - own_s
    listeners = [psutil.Process(host.sshd.pid) for host in hosts]
    wait_for(lambda: not any(each.children() for each in listeners), "the sessions to end")
    return took_s, own_s, _hosts_cpu_s(hosts) - theirs_s


def _own_cpu_s() -> float:
    both = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(used.ru_utime + used.ru_stime for used in map(resource.getrusage, both))


def _hosts_cpu_s(hosts: Sequence[SshHost]) -> float:
    """An sshd is credited with its sessions once they have ended."""
    return float(sum(sum(psutil.Process(host.sshd.pid).cpu_times()[:4]) for host in hosts))
