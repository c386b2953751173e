"""For the busy routes, which take a body and the request and nothing else."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from butfor_service.web.problems import faults_in, refusal


class Shortcut(APIRoute):
    """JSON goes straight to its schema and the endpoint, as FastAPI's general machinery costs a fifth of a request.
    Any other body takes the usual way, and gets the usual error."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, schema = super().get_route_handler(), get_type_hints(self.endpoint).get("body")
        if schema is None:
            return usual

        async def handle(request: Request) -> Response:
            if not request.headers.get("content-type", "").startswith("application/json"):
                return await usual(request)
            try:
                body = schema.model_validate(orjson.loads(await request.body()))
            except ValidationError as error:
                return refusal(422, faults_in(error.errors(include_url=False, include_input=False)))
            except orjson.JSONDecodeError:
                return await usual(request)
            response: Response = await self.endpoint(body, request)
            return response

        return handle
