"""The route that serves the browser client, `/butfor.js`."""

from importlib.resources import files

from fastapi import APIRouter, Response

router = APIRouter(tags=["browsers"])

_SCRIPT = files(__package__).joinpath("butfor.js").read_bytes()
_HEADERS = {"Cache-Control": "public, max-age=3600", "Access-Control-Allow-Origin": "*"}  # a module is fetched by CORS


class JavaScriptResponse(Response):
    """An HTTP response whose body is JavaScript."""

    media_type = "text/javascript"


@router.get("/butfor.js", operation_id="get_browser_client", response_class=JavaScriptResponse)
async def get_browser_client() -> Response:
    """Return butfor's browser client, as an ES module."""
    return JavaScriptResponse(_SCRIPT, headers=_HEADERS)
