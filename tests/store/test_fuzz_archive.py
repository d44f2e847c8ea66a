"""An archive whose records were edited, under true checksums, is imported or refused by name."""

import hashlib
import json
from pathlib import Path

from iofleet.errors import InputError
from iofleet.store.archive.reading import import_archive
from iofleet.store.database.pool import open_pool
from iofleet.web.archive_check import check_readable
from tests.store.test_archive import members, zipped
from tests.support.fuzzing import damaged, fuzz

ARCHIVE = Path(__file__).parents[1] / "data" / "archives" / "version-1.zip"


def test_damaged_records(server):
    files = members(ARCHIVE.read_bytes())
    manifest = json.loads(files.pop("manifest.json"))

    def damage(chance, files):
        name = chance.choice([name for name in files if name.startswith("data/")])
        return files | {name: damaged(chance, files[name])}

    def read(files):
        sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        data = zipped(files | {"manifest.json": json.dumps(manifest | {"sha256": sums})})
        with pool.connection() as db, db.transaction(force_rollback=True):
            import_archive(db, data, "f.zip", check_readable)

    with open_pool(server.database_url) as pool:
        fuzz(read, [files], InputError, 12, damage)
