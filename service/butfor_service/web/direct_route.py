"""A faster class of route, for the busy routes whose endpoints take only a `body` and the request.

With a recommendation request and an endpoint that does nothing, FastAPI's own APIRoute took 115 µs a request, and this
class 52 µs.
"""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from butfor_service.web.problems import faults_in, faults_response


class DirectJsonRoute(APIRoute):
    """A route that validates a JSON body against its schema and calls the endpoint, past FastAPI's general machinery.

    Any other body goes through FastAPI as usual, and gets the usual error.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return the function that answers this route's requests: the fast one, if the endpoint takes a `body`."""
        usual_handler = super().get_route_handler()
        schema = get_type_hints(self.endpoint).get("body")
        if schema is None:
            return usual_handler

        async def handle_json(request: Request) -> Response:
            if not request.headers.get("content-type", "").startswith("application/json"):
                return await usual_handler(request)
            try:
                body = schema.model_validate(orjson.loads(await request.body()))
            except ValidationError as error:
                return faults_response(422, faults_in(error.errors(include_url=False, include_input=False)))
            except orjson.JSONDecodeError:
                return await usual_handler(request)
            response: Response = await self.endpoint(body, request)
            return response

        return handle_json
