"""Tokens. Only their SHA-256 is stored; 256 random bits need no slower hash."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from iofleet.errors import InputError, NotFoundError
from iofleet.model.values import Time
from iofleet.store.database.pool import Connection, exists, insert, one

Role = Literal["viewer", "operator", "admin", "agent"]
UNKNOWN = "the token is unknown or revoked; ask an admin for a new one"
COLUMNS = "id, role, name, created_at, revoked_at"


class Token(BaseModel):
    id: int
    role: Role
    name: str
    created_at: Time
    revoked_at: Time | None


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def create_token(db: Connection, role: Role, name: str) -> tuple[Token, str]:
    secret = f"iof_{secrets.token_hex(32)}"
    row = {"digest": digest_of(secret), "role": role, "name": name}
    return Token(**one(insert(db, "tokens", row, f"RETURNING {COLUMNS}"))), secret


def adopt_agent_token(db: Connection, secret: str, name: str) -> None:
    """A new secret replaces the last of that name and keeps its hosts. A revoked one stays so."""
    if not re.fullmatch(r"iof_[0-9a-f]{64}", secret):
        raise InputError(f"{name} is not a token; write iof_ and 64 random hexadecimal digits")
    row = {"digest": digest_of(secret), "role": "agent", "name": name}
    db.execute(
        """
        UPDATE tokens SET digest = %(digest)s
        WHERE id = (SELECT max(id) FROM tokens
                    WHERE name = %(name)s AND role = %(role)s AND revoked_at IS NULL)
          AND NOT EXISTS (SELECT FROM tokens WHERE digest = %(digest)s)
        """,
        row,
    )
    insert(db, "tokens", row, "ON CONFLICT (digest) DO NOTHING")


def find_token(db: Connection, secret: str) -> Token | None:
    return find_tokens(db, [secret])[0]


def find_tokens(db: Connection, given: Sequence[str]) -> list[Token | None]:
    digests = [digest_of(secret) for secret in given]
    rows = db.execute(
        f"SELECT digest, {COLUMNS} FROM tokens WHERE digest = ANY(%b) AND revoked_at IS NULL",
        (digests,),
    )
    found = {row.pop("digest"): row for row in rows}
    return [Token(**found[digest]) if digest in found else None for digest in digests]


def list_tokens(db: Connection) -> list[Token]:
    return [Token(**row) for row in db.execute(f"SELECT {COLUMNS} FROM tokens ORDER BY id")]


def dependents(db: Connection) -> dict[int, dict[str, list[str]]]:
    """By token, the `hosts` and `specs` that stop working if it is revoked."""
    rows = db.execute(
        """
        SELECT id, ARRAY(SELECT name FROM hosts WHERE token_id = t.id AND retired_at IS NULL
                             AND NOT transient ORDER BY name) AS hosts,
               ARRAY(SELECT name FROM saved_specs WHERE token_id = t.id ORDER BY name) AS specs
        FROM tokens t
        """
    )
    return {row.pop("id"): row for row in rows}


def is_revoked(db: Connection, token_id: int) -> bool:
    return exists(db, "SELECT FROM tokens WHERE id = %s AND revoked_at IS NOT NULL", token_id)


def revoke_token(db: Connection, token_id: int) -> None:
    revoked = db.execute(
        "UPDATE tokens SET revoked_at = coalesce(revoked_at, epoch_now()) WHERE id = %s",
        (token_id,),
    )
    if not revoked.rowcount:
        raise NotFoundError(f"there is no token {token_id}; see `iofleet token list`")
