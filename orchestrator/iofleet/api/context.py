"""What a route may ask for: the shared services, the caller, a role and path parameters."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from fastapi import Depends, Header, Path, Request, Response
from fastapi.security import HTTPBearer

from iofleet.errors import ForbiddenError
from iofleet.model.values import PRINTABLE
from iofleet.store.archive.reading import ReadCheck
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.pool import Connection, Pool
from iofleet.store.database.signals import Signals
from iofleet.store.tokens import Role, Token

P = ParamSpec("P")
T = TypeVar("T")
RowId = Annotated[int, Path(ge=0, lt=2**63)]
Name = Annotated[str, Path(pattern=PRINTABLE, max_length=200)]
IdempotencyKey = Annotated[str | None, Header(pattern=PRINTABLE, max_length=255)]


@dataclass(frozen=True)
class Pages:
    """What the API needs from the templates, which are in the layer above it."""

    error: Callable[[Request, object], Response]
    report: Callable[[Pool, str], str]
    check_readable: ReadCheck


@dataclass(frozen=True)
class AppServices:
    pool: Pool
    signals: Signals
    pages: Pages
    # Campaigns that were queued before this are not advanced here.
    since_at: float
    grafana_url: str | None
    disk_space: DiskSpace

    def run(self, work: Callable[Concatenate[Connection, P], T], *a: P.args, **k: P.kwargs) -> T:
        """Calls `work(db, ...)` in a transaction of its own."""
        with self.pool.connection() as db:
            return work(db, *a, **k)


async def _services(request: Request) -> AppServices:
    services: AppServices = request.app.state.services
    return services


# Authentication has checked the token already; HTTPBearer only puts the scheme into OpenAPI.
async def _caller(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> Token:
    token: Token = request.state.token
    return token


Services = Annotated[AppServices, Depends(_services)]
Caller = Annotated[Token, Depends(_caller)]


def _requiring(*roles: Role) -> Callable[[Token], Coroutine[Any, Any, None]]:
    async def check(caller: Caller) -> None:
        if caller.role not in roles:
            raise ForbiddenError(
                f"this needs a token with the role {' or '.join(roles)}, and yours is "
                f"{caller.role}; ask an admin for `iofleet token create --role {roles[0]}`"
            )

    return check


VIEWER = Depends(_requiring("viewer", "operator", "admin"))
OPERATOR = Depends(_requiring("operator", "admin"))
ADMIN = Depends(_requiring("admin"))
AGENT = Depends(_requiring("agent"))
