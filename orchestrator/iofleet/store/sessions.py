"""Browser sessions. Each stands for a token, and ends when that is revoked."""

from __future__ import annotations

import hmac
import secrets
from typing import Literal

from iofleet.store.database.pool import Connection
from iofleet.store.tokens import COLUMNS, Token, digest_of

COOKIE = "iofleet_session"
Kind = Literal["cookie", "code"]
LIFETIME_S: dict[Kind, int] = {"cookie": 7 * 24 * 3600, "code": 3600}


def issue(db: Connection, kind: Kind, token: Token) -> str:
    secret = secrets.token_urlsafe(32)
    db.execute("DELETE FROM sessions WHERE expires_at < epoch_now()")
    db.execute(
        "INSERT INTO sessions VALUES (%s, %s, %s, epoch_now() + %s)",
        (digest_of(secret), kind, token.id, LIFETIME_S[kind]),
    )
    return secret


def find(db: Connection, kind: Kind, secret: str) -> Token | None:
    row = db.execute(
        f"""
        SELECT {COLUMNS} FROM sessions JOIN tokens ON tokens.id = token_id
        WHERE sessions.digest = %s AND kind = %s AND expires_at > epoch_now()
            AND revoked_at IS NULL
        """,
        (digest_of(secret), kind),
    ).fetchone()
    return Token(**row) if row else None


def end(db: Connection, secret: str) -> bool:
    return bool(db.execute("DELETE FROM sessions WHERE digest = %s", (digest_of(secret),)).rowcount)


def redeem(db: Connection, code: str) -> Token | None:
    """Of two who try a code at once, only the one that deletes it gets in."""
    token = find(db, "code", code)
    return token if token and end(db, code) else None


def csrf_token(secret: str) -> str:
    """Pages can show this, since the cookie can't be worked out from it."""
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
