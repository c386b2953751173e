"""`/docs`, with Swagger UI's files served from here, so that it needs no other host."""

from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

router = APIRouter(include_in_schema=False)

_FILES = files("fastapi_offline") / "static"


@router.api_route("/docs", methods=["GET", "HEAD"])
async def get_docs() -> Response:
    """Every route, to read about and to try."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="butfor's API",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="data:,",
    )


@router.get("/docs/swagger-ui.css")
@router.get("/docs/swagger-ui-bundle.js")
async def get_docs_file(request: Request) -> Response:
    """What that page loads."""
    name = request.scope["path"].removeprefix("/docs/")
    return FileResponse(str(_FILES / name), headers={"Cache-Control": "max-age=86400"})
