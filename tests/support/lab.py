"""One test's cluster, hosts and files on a shared orchestrator."""

import uuid

from harness.product import Command, wait_for, write_json
from tests.support.disks import capped, loop_disk
from tests.support.fio import fio_server


def scratch_worker(directory, name, server=None, size="8MiB", **more):
    target = {"path": directory / f"{name}.dat", "size": size, "writable": True}
    address = {"server": server.address} if server else {}
    return {"name": name, "targets": [target], **address, **more}


class Lab:
    """One test's corner of a shared orchestrator: a cluster, hosts and files of its own."""

    def __init__(self, server, directory, stack):
        self.server, self.directory, self.stack = server, directory, stack
        self.cluster = f"c{uuid.uuid4().hex[:8]}"
        self.fio_servers, self.disks = {}, {}

    def capped_worker(self, name, **limits):
        """A fio server on a loop disk that serves no more than the limits; and its cap."""
        disk = self.stack.enter_context(loop_disk(self.directory, 64 * 2**20))
        cap = self.stack.enter_context(capped(disk, **limits))
        server = self.stack.enter_context(fio_server(self.directory, cgroup=cap.cgroup))
        self.fio_servers[name], self.disks[name] = server, disk
        target = {"path": disk.path, "writable": True}
        return {"name": name, "server": server.address, "targets": [target]}, cap

    def start(self, *arguments, token=None, embedded=False):
        env = {"IOFLEET_DATA_DIR": str(self.directory / "data")}
        if not embedded:
            env |= {"IOFLEET_URL": self.server.url}
            env |= {"IOFLEET_TOKEN": token or self.server.admin_token}
        command = Command(self.directory, arguments, env)
        self.stack.callback(command.close)
        return command

    def iofleet(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def workers_file(self, workers, host="a", **more):
        host = f"{self.cluster}-{host}"
        document = {"host": host, "cluster": self.cluster, "workers": workers, **more}
        return write_json(self.directory / f"{host}.yaml", document)

    def spec_file(self, spec):
        path = self.directory / f"spec-{uuid.uuid4().hex[:6]}.yaml"
        return write_json(path, {"workers": {"cluster": self.cluster}} | spec)

    def start_run(self, spec, workers, *flags, **options):
        """With a built-in agent for `workers`, unless that is None."""
        fleet = [] if workers is None else [f"--workers={self.workers_file(workers)}"]
        return self.start("run", self.spec_file(spec), *fleet, "--json", *flags, **options)

    def run(self, spec, workers, *flags, **options):
        return self.start_run(spec, workers, *flags, **options).finish()

    def agent(self, workers, host="a", **more):
        """A lasting agent. It has registered when this returns."""
        path = self.workers_file(workers, host, **more)
        state = f"--data-dir={self.directory / 'agent'}"
        command = self.start("agent", f"--workers={path}", state, token=self.server.token("agent"))
        wait_for(lambda: any(h["name"] == path.stem for h in self.server.get("hosts")), "the agent")
        return command

    def fleet(self):
        return [w for w in self.server.get("workers") if w["cluster"] == self.cluster]
