from __future__ import annotations

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from iofleet.api.context import OPERATOR, Caller, Services
from iofleet.errors import ForbiddenError
from iofleet.store import sessions

router = APIRouter(tags=["tokens"], dependencies=[OPERATOR])


class LoginCode(BaseModel):
    code: str = Field(description="Opening /login#code=CODE logs a browser in, once.")
    expires_in_s: int


@router.post("/login-codes", status_code=201, summary="Create a one-time login for your own token")
def create_login_code(request: Request, caller: Caller, services: Services) -> LoginCode:
    if hasattr(request.state, "csrf_token"):
        raise ForbiddenError('a session can\'t prolong itself; send the token as "Bearer TOKEN"')
    with services.pool.connection() as db:
        code = sessions.issue(db, "code", caller)
    return LoginCode(code=code, expires_in_s=sessions.LIFETIME_S["code"])
