from __future__ import annotations

from fastapi import APIRouter
from pydantic import BaseModel, Field

from iofleet.api.context import ADMIN, Services
from iofleet.api.parameters import RowId
from iofleet.model.values import PRINTABLE, Time
from iofleet.store import tokens

router = APIRouter(prefix="/tokens", tags=["tokens"], dependencies=[ADMIN])


class TokenRequest(BaseModel):
    role: tokens.Role
    name: str = Field("", max_length=200, pattern=PRINTABLE, description="What it is for.")


class TokenDocument(BaseModel):
    id: int
    role: tokens.Role
    name: str
    created_at: Time
    revoked_at: Time | None


class NewToken(TokenDocument):
    token: str = Field(description="Shown only this once.")


@router.post("", status_code=201, summary="Create a token")
def create_token(request: TokenRequest, services: Services) -> NewToken:
    with services.pool.connection() as db:
        token, secret = tokens.create_token(db, request.role, request.name)
    return NewToken(**vars(token), token=secret)


@router.get("", summary="List the tokens, without their secrets")
def list_tokens(services: Services) -> list[TokenDocument]:
    with services.pool.connection() as db:
        return [TokenDocument(**vars(token)) for token in tokens.list_tokens(db)]


@router.delete("/{token_id}", status_code=204, summary="Revoke a token")
def revoke_token(token_id: RowId, services: Services) -> None:
    with services.pool.connection() as db:
        tokens.revoke_token(db, token_id)
