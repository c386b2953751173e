"""The console's style sheet and scripts, and the choice to load pictures."""

from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from butfor.times import DAY, SECOND
from butfor_service.console.shell.frame import PICTURES, Frame
from butfor_service.console.shell.rendering import redirect, remember

router = APIRouter(include_in_schema=False)

ASSETS = [f"/dashboard/{name}" for name in ("console.css", "console.js", "drafts.js", "password.js")]


async def get_asset(request: Request) -> Response:
    """Pages ask for them by butfor's version, so a browser may keep them."""
    name = request.scope["path"].removeprefix("/dashboard/")
    return FileResponse(str(files(__package__) / name), headers={"Cache-Control": "max-age=3600"})


for path in ASSETS:
    router.add_api_route(path, get_asset)


@router.post("/dashboard/pictures")
async def choose_pictures(request: Request, show: bool, back: str = "") -> Response:
    """For this browser. They are the only things that a page ever loads from another host."""
    response = redirect(Frame(request).url_back(back))
    return remember(request, response, PICTURES, "yes" if show else "no", 365 * DAY // SECOND)
