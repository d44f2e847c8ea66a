"""New databases as copies of one, since initdb and the migrations take seconds each time."""

import fcntl
import os
import subprocess

from harness.product import Server
from iofleet.store.database.embedded import embedded_postgres
from iofleet.store.database.migrate import migrate

STOPPED_CLOCK = """
    CREATE TABLE clock AS SELECT 0::float8 AS at;
    CREATE OR REPLACE FUNCTION epoch_now() RETURNS float8 LANGUAGE sql AS 'SELECT at FROM clock'"""


class Template:
    """An empty database with today's schema. The first of a run's processes makes it."""

    def __init__(self, tmp_path_factory):
        own = tmp_path_factory.getbasetemp()
        shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
        self._folder, staged = shared / "template", own / "staged-template"
        with (shared / "template.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._folder.exists():
                with embedded_postgres(staged) as url:
                    migrate(url)
                # Tests kill processes, not the machine, and flushes disturb the loads beside them.
                with (staged / "postgresql.auto.conf").open("a") as settings:
                    settings.write("fsync = off\n")
                staged.rename(self._folder)

    def copy_to(self, folder):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # shutil would not keep the owner.
        subprocess.run(["cp", "-Rp", self._folder, folder], check=True)
        return folder

    def serve(self, directory, *flags):
        self.copy_to(directory / "data/postgres")
        return Server(directory, *flags)
