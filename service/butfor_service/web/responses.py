"""JSON responses that are sent as they were built, with no validation.

A route's response model documents its answer, and tests hold the answer to it. Having FastAPI check each answer as well
took a bare route that returns ten items from 115 to 139 µs a request.
"""

import orjson
from fastapi import Response


def json_response(body: object, status: int = 200) -> Response:
    """Return a response with `body` as JSON, which FastAPI sends without checking it against the route's model."""
    return Response(orjson.dumps(body), status, media_type="application/json")
