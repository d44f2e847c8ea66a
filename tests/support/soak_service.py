"""The soak's service: two orchestrators on one PostgreSQL, and a client that outlasts them."""

import contextlib
import random
import threading
import time
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg
from psycopg.rows import dict_row

from harness.product import Server, wait_for
from iofleet.store.database.embedded import embedded_postgres

OUTAGE_S = 300


class Orchestrator:
    def __init__(self, directory, database_url):
        directory.mkdir()
        self._directory, self._database_url = directory, database_url
        # Of all its lives.
        self.commands = []
        self.start()

    def start(self):
        server = Server(self._directory, f"--database-url={self._database_url}")
        server.api.close()
        self.commands.append(server.command)
        self.process, self.token = server.command.process, server.admin_token
        self.port = urlsplit(server.url).port
        self.healthy = True

    def kill(self):
        self.healthy = False
        self.process.kill()
        self.process.wait()

    def close(self):
        for command in self.commands:
            command.close()


class Service:
    def __init__(self, stack, directory):
        self._data = directory / "postgres"
        self.database_url = stack.enter_context(embedded_postgres(self._data))
        self.orchestrators = [
            stack.enter_context(contextlib.closing(Orchestrator(directory / n, self.database_url)))
            for n in ("first", "second")
        ]
        # Held for a fault of the service, so that each is over before the next.
        self.turn = threading.Lock()
        headers = {"Authorization": f"Bearer {self.orchestrators[0].token}"}
        self._http = stack.enter_context(httpx.Client(headers=headers, timeout=10, trust_env=False))

    def ports(self):
        healthy = [each.port for each in self.orchestrators if each.healthy]
        return random.sample(healthy, len(healthy))

    def ask(self, method, path, **options):
        """The first answer that is not an outage's."""

        def attempt():
            for port in self.ports():
                with contextlib.suppress(httpx.TransportError):
                    url = f"http://127.0.0.1:{port}/api/v1/{path}"
                    answer = self._http.request(method, url, **options)
                    if answer.status_code < 500:
                        return answer
            return None

        return wait_for(attempt, f"an answer to {method} {path}", OUTAGE_S)

    def get(self, path):
        return self.ask("GET", path).raise_for_status().json()

    def query(self, sql, *values):
        def attempt():
            with (
                contextlib.suppress(psycopg.OperationalError),
                psycopg.connect(self.database_url, row_factory=dict_row) as db,
            ):
                return (db.execute(sql, values).fetchall(),)
            return None

        return wait_for(attempt, "the database", OUTAGE_S)[0]

    def kill_orchestrators(self, victims, down_s):
        for victim in victims:
            victim.kill()
        time.sleep(down_s)
        for victim in victims:
            victim.start()

    def kill_postgres(self, down_s):
        postmaster = self._postmaster()
        postmaster.suspend()
        for process in postmaster.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        # The postmaster last, since another is started as soon as it has died.
        time.sleep(down_s)
        postmaster.kill()
        self.query("SELECT")

    def _postmaster(self):
        pid = int((self._data / "postmaster.pid").read_text().split()[0])
        (found,) = (child for child in psutil.Process().children() if child.pid == pid)
        return found
