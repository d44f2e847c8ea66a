from __future__ import annotations

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, OPERATOR, Caller, RowId, Services
from iofleet.errors import ForbiddenError
from iofleet.model.values import PRINTABLE
from iofleet.store import sessions, tokens

router = APIRouter(tags=["tokens"])


class TokenRequest(BaseModel):
    role: tokens.Role
    name: str = Field("", max_length=200, pattern=PRINTABLE, description="What it is for.")


class NewToken(tokens.Token):
    token: str = Field(description="Shown only this once.")


@router.post("/tokens", status_code=201, summary="Create a token", dependencies=[ADMIN])
def create_token(request: TokenRequest, services: Services) -> NewToken:
    token, secret = services.run(tokens.create_token, request.role, request.name)
    return NewToken(**vars(token), token=secret)


@router.get("/tokens", summary="List the tokens, without their secrets", dependencies=[ADMIN])
def list_tokens(services: Services) -> list[tokens.Token]:
    return services.run(tokens.list_tokens)


@router.delete(
    "/tokens/{token_id}", status_code=204, summary="Revoke a token", dependencies=[ADMIN]
)
def revoke_token(token_id: RowId, services: Services) -> None:
    services.run(tokens.revoke_token, token_id)


class LoginCode(BaseModel):
    code: str = Field(description="Opening /login#code=CODE logs a browser in, once.")
    expires_in_s: int


@router.post(
    "/login-codes",
    status_code=201,
    summary="Create a one-time login for your own token",
    dependencies=[OPERATOR],
)
def create_login_code(request: Request, caller: Caller, services: Services) -> LoginCode:
    if hasattr(request.state, "csrf_token"):
        raise ForbiddenError('a session can\'t prolong itself; send the token as "Bearer TOKEN"')
    code = services.run(sessions.issue, "code", caller)
    return LoginCode(code=code, expires_in_s=sessions.LIFETIME_S["code"])
