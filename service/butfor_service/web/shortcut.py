"""For the busy routes, which take a body and the request and nothing else."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

import orjson
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect


class Shortcut(APIRoute):
    """A good body goes straight to the endpoint. Any other takes FastAPI's usual way, whose
    general machinery costs a fifth of a request, and gets the usual error."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, schema = super().get_route_handler(), get_type_hints(self.endpoint).get("body")
        if schema is None:
            return usual

        async def handle(request: Request) -> Response:
            if not request.headers.get("content-type", "").startswith("application/json"):
                return await usual(request)
            try:
                body = schema.model_validate(orjson.loads(await request.body()))
            except ValueError:
                return await usual(request)
            except ClientDisconnect:
                raise HTTPException(400, "the body was cut short") from None
            response: Response = await self.endpoint(body, request)
            return response

        return handle
