"""A route for what every agent calls all the time, at a third of FastAPI's cost for a request."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError


class DirectRoute(APIRoute):
    """Its endpoint takes `request` and `body`, and is for agents.

    Only a well-formed request from an agent goes straight to it. FastAPI answers every other.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, hints = super().get_route_handler(), get_type_hints(self.endpoint)
        asked: TypeAdapter[object] = TypeAdapter(hints["body"])
        answered: TypeAdapter[object] = TypeAdapter(hints["return"])

        async def handle(request: Request) -> Response:
            is_json = request.headers.get("content-type") == "application/json"
            if not (is_json and request.state.token.role == "agent"):
                return await usual(request)
            try:
                body = asked.validate_json(await request.body())
            except ValidationError:
                return await usual(request)
            answer = await self.endpoint(request, body)
            if answer is None:
                return Response(status_code=204)
            return Response(answered.dump_json(answer), media_type="application/json")

        return handle
