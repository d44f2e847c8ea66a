"""No layer but the store speaks to the database itself."""

import ast
import re
from pathlib import Path

import pytest

import iofleet

PACKAGE = Path(iofleet.__file__).parent
STATEMENT = re.compile(r"\b(SELECT|INSERT INTO|UPDATE \S+ SET|DELETE FROM|SET LOCAL)\s")
CALLS = {"execute", "executemany", "cursor"}
# The store's helpers that write a statement, or read its rows.
HELPERS = {"insert", "update", "exists", "one", "column"}


def is_sql(node):
    match node:
        case ast.Constant(value=str(text)):
            return bool(STATEMENT.search(text))
        case ast.Attribute(attr=name):
            return name in CALLS
        case ast.ImportFrom(module="iofleet.store.database.pool", names=names):
            return any(each.name in HELPERS for each in names)
    return False


def lines_with_sql(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if is_sql(node)})


@pytest.mark.parametrize(
    "source",
    [
        "db.execute(query)",
        'query = f"SELECT {columns} FROM steps"',
        "from iofleet.store.database.pool import Connection, update",
    ],
)
def test_sql_is_recognised(source):
    assert lines_with_sql(source) == [1]


def test_all_sql_is_in_the_store():
    found = {path: lines_with_sql(path.read_text()) for path in PACKAGE.rglob("*.py")}
    assert found[PACKAGE / "store/campaigns.py"]
    store = PACKAGE / "store"
    assert not {path: at for path, at in found.items() if at and store not in path.parents}
