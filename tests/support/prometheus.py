"""A real Prometheus with the configuration that we ship, and a real node_exporter, on loopback."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import psutil

from harness.product import CHECKOUT, wait_for
from tests.support.fio import require

SHIPPED = CHECKOUT / "deploy/prometheus"


class Prometheus:
    def __init__(self, url, client):
        self.url, self._client = url, client

    def get(self, path, **parameters):
        response = self._client.get(f"{self.url}/api/v1/{path}", params=parameters)
        assert response.is_success, f"{parameters}: {response.text}"
        return response.json()["data"]

    def query(self, expression, at=None):
        """The API's result: [{"metric": {LABEL: VALUE}, "value": [TIME, "NUMBER"]}]."""
        moment = {} if at is None else {"time": at}
        return self.get("query", query=expression, **moment)["result"]

    def query_range(self, expression, start, end, step=1):
        """The API's result: [{"metric": {LABEL: VALUE}, "values": [[TIME, "NUMBER"]]}]."""
        return self.get("query_range", query=expression, start=start, end=end, step=step)["result"]

    def await_series(self, expression):
        return wait_for(lambda: self.query(expression), f"{expression} in Prometheus")


def write_config(directory, url, token_file, interval="1s"):
    """The shipped files, with nothing changed but the address, the token's path and intervals."""
    text = (SHIPPED / "prometheus.yml").read_text()
    for shipped, ours in (
        ("orchestrator:8080", url.removeprefix("http://")),
        ("/run/iofleet/token", str(token_file)),
        ("_interval: 5s", f"_interval: {interval}"),
    ):
        assert shipped in text
        text = text.replace(shipped, ours)
    shutil.copy(SHIPPED / "rules.yml", directory)
    (directory / "prometheus.yml").write_text(text)
    return directory / "prometheus.yml"


@contextlib.contextmanager
def prometheus(directory, server, *, interval="1s", token_file=None):
    """Scrapes `server`, in the jobs `iofleet` and `node`. It takes up new targets every 5 s."""
    folder = Path(tempfile.mkdtemp(prefix="prometheus-", dir=directory))
    if token_file is None:
        token_file = folder / "token"
        token_file.write_text(server.token("viewer"))
    config = write_config(folder, server.url, token_file, interval)
    command = [require("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder}/db"]
    with _listening(command, folder) as address, httpx.Client(trust_env=False, timeout=60) as http:
        wait_for(lambda: http.get(f"http://{address}/-/ready").is_success, "Prometheus")
        yield Prometheus(f"http://{address}", http)


@contextlib.contextmanager
def node_exporter(directory):
    """Yields its HOST:PORT. It shows loop devices too, and has only the cheap collectors."""
    program = shutil.which("node_exporter") or require("prometheus-node-exporter")
    collectors = "cpu diskstats filesystem loadavg meminfo netdev pressure stat time uname vmstat"
    command = [program, "--collector.disable-defaults", "--collector.diskstats.device-exclude=^$"]
    command += [f"--collector.{name}" for name in collectors.split()]
    with _listening(command, directory) as address:
        yield address


@contextlib.contextmanager
def _listening(command, directory):
    """The kernel picks the port, so that no other test can take it first."""
    with tempfile.NamedTemporaryFile(dir=directory, suffix=".log", delete=False) as log:
        process = subprocess.Popen(
            [*command, "--web.listen-address=127.0.0.1:0"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

    def port():
        assert process.poll() is None, Path(log.name).read_text()
        sockets = psutil.Process(process.pid).net_connections("tcp4")
        return next((s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN), None)

    try:
        yield f"127.0.0.1:{wait_for(port, command[0])}"
    finally:
        process.kill()
        process.wait()
