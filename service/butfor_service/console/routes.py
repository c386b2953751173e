"""The dashboard's route."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from butfor.model import registry
from butfor.reports import verdicts, wording
from butfor.reports.stored import DRIFT
from butfor.times import rfc3339
from butfor_service.admin.lift import CurrentLift
from butfor_service.console import chart
from butfor_service.recommendations.recommender import Recommender
from butfor_service.recommendations.schemas import Visit
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented

router = APIRouter(tags=["lift"], responses=USUAL)

_PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_PAGES.globals |= {"wording": wording, "verdicts": verdicts, "chart": chart, "rfc3339": rfc3339}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


@router.get("/dashboard", operation_id="get_dashboard", response_class=HTMLResponse, responses=documented(404))
async def get_dashboard(request: Request, user_id: Name | None = None, experiment: Name | None = None) -> Response:
    """The built-in page. A browser asks for the admin key as a password."""
    watcher = part(request, Watcher)
    preview = None
    if user_id is not None:
        preview = await part(request, Recommender).preview(Visit(user_id=user_id))
    page = _PAGES.get_template("dashboard.html").render(
        lift=await part(request, CurrentLift).of(experiment),
        running=[each.name for each in watcher.controls.assigner.running],
        versions=(await part(request, GuardedDatabase).admin_read(registry.versions))[::-1],
        drift=watcher.reports.get(DRIFT),
        paused=watcher.controls.state.paused,
        items=len(watcher.policies.eligibility.available.indices),
        user_id=user_id,
        preview=preview,
    )
    return HTMLResponse(page, headers=_HEADERS)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    """Send a browser on to the dashboard."""
    return RedirectResponse("dashboard")
