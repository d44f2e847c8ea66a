"""The agents that a run brings along: a built-in one, or one on each host that ssh reaches."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from iofleet.cli.builtin_agent import BuiltinAgent, builtin_agent
from iofleet.cli.client import Client
from iofleet.cli.ssh.agents import SshAgents, ssh_agents
from iofleet.cli.ssh.hosts import SshFlags, SshHost, from_file, from_flags
from iofleet.errors import InputError

Running = BuiltinAgent | SshAgents


@dataclass(frozen=True)
class OwnAgents:
    # An absolute path.
    workers: str | None = None
    # These three are the owner's offer, for a host list or --ssh.
    targets: Sequence[str] = ()
    writable: bool = False
    destroy_existing_data: bool = False
    ssh: SshFlags = field(default_factory=SshFlags)

    @property
    def wanted(self) -> bool:
        return bool(self.workers or self.ssh.names)

    def check(self) -> None:
        """Finds mistakes before anything is started."""
        ssh = self.ssh
        if self.workers and ssh.names:
            raise InputError("give --ssh or --workers; in a workers file, a host may have `ssh:`")
        if self.targets and not self.wanted:
            raise InputError(
                "--target names the target of a host list; give one with --workers, or use --ssh"
            )
        if self.destroy_existing_data and not (self.targets and self.writable):
            raise InputError(
                "--destroy-existing-data is for a host list, with --target and --allow-writes; in "
                "a workers file, set destroy_existing_data: true on the target"
            )
        if not ssh.names and (ssh.inventory or ssh.target_size):
            raise InputError("--inventory and --target-size go with --ssh; add that")
        if not self._hosts and (ssh.config or ssh.sudo):
            raise InputError(
                "--ssh-config and --sudo go with --ssh, or a workers file whose hosts have `ssh:`"
            )
        if self._hosts and self.workers and self.targets:
            raise InputError(f"{self.workers} names its own targets; leave out --target")
        if ssh.config and not Path(ssh.config).exists():
            raise InputError(f"{ssh.config} doesn't exist; check --ssh-config")

    def start(
        self, client: Client, data_dir: Path, deadline: float = math.inf
    ) -> AbstractContextManager[Running]:
        if self._hosts:
            config = Path(self.ssh.config) if self.ssh.config else None
            return ssh_agents(client, self._hosts, config, deadline)
        arguments = [f"--workers={self.workers}", *(f"--target={t}" for t in self.targets)]
        arguments += ["--allow-writes"] * self.writable
        arguments += ["--destroy-existing-data"] * self.destroy_existing_data
        return builtin_agent(client, data_dir, arguments, deadline)

    def with_workers(self, path: Path) -> OwnAgents:
        if not self.ssh.names:
            return replace(self, workers=str(path.absolute()))
        return OwnAgents(
            str(path.absolute()), ssh=SshFlags((), self.ssh.config, sudo=self.ssh.sudo)
        )

    def to_record(self) -> str:
        """By the time of a resume the data may be another's, so that consent is not kept."""
        return json.dumps(asdict(replace(self, destroy_existing_data=False)))

    @classmethod
    def from_record(cls, text: str) -> OwnAgents:
        record = json.loads(text)
        if isinstance(record, dict):
            return cls(ssh=SshFlags(**record.pop("ssh")), **record)
        # Release 0.1.0 kept the agent's arguments.
        workers, *targets = (each.partition("=")[2] for each in record if "=" in each)
        return cls(workers, targets, "--allow-writes" in record)

    @cached_property
    def _hosts(self) -> list[SshHost]:
        if self.ssh.names:
            destroy = self.destroy_existing_data
            return from_flags(self.ssh, self.targets, writable=self.writable, destroy=destroy)
        return from_file(Path(self.workers), self.ssh) if self.workers else []
