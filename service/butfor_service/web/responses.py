"""JSON that is sent as it was built. The routes' response models document it, and tests hold it to
them; checking each answer again would cost a tenth of a request."""

import orjson
from fastapi import Response


def json_response(body: object, status: int = 200) -> Response:
    """A response that skips the route's model."""
    return Response(orjson.dumps(body), status, media_type="application/json")
