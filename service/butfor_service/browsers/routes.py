"""The route of the browser client."""

from importlib.resources import files

from fastapi import APIRouter, Response

router = APIRouter(tags=["browsers"])

_SCRIPT = files(__package__).joinpath("butfor.js").read_bytes()
_HEADERS = {"Cache-Control": "public, max-age=3600", "Access-Control-Allow-Origin": "*"}  # a module is fetched by CORS


class Script(Response):
    """JavaScript."""

    media_type = "text/javascript"


@router.get("/butfor.js", operation_id="get_browser_client", response_class=Script)
async def get_browser_client() -> Response:
    """The browser client, as an ES module."""
    return Script(_SCRIPT, headers=_HEADERS)
