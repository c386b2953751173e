from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from butfor import wording
from butfor.storage import registry
from butfor.storage.reports import DRIFT
from butfor.times import rfc3339
from butfor_service.insight import chart
from butfor_service.insight.figures import current_lift
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.web.fields import Name
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.responses import json_response
from butfor_service.worker import worker_of

router = APIRouter(tags=["lift"], responses=USUAL)

_PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_PAGES.globals |= {"wording": wording, "chart": chart, "rfc3339": rfc3339}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
}


@router.get("/v1/lift", response_model=dict[str, Any], responses=documented(404))
async def lift(request: Request, experiment: Name | None = None) -> Response:
    """What recommendations add, in the named experiment or the latest. See docs/lift.md."""
    return json_response(await current_lift(worker_of(request), experiment))


@router.get("/dashboard", response_class=HTMLResponse)
async def dashboard(request: Request, user_id: Name | None = None) -> Response:
    """The built-in page. A browser asks for the admin key as a password."""
    worker = worker_of(request)
    preview = None
    if user_id is not None:
        preview = await worker.recommender.preview(RecommendationRequest(user_id=user_id, explain=True))
    page = _PAGES.get_template("dashboard.html").render(
        lift=await current_lift(worker),
        versions=(await worker.link.admin_read(registry.versions))[::-1],
        drift=worker.live.reports.get(DRIFT),
        paused=worker.live.controls.state.paused,
        items=len(worker.live.stock.rules.everything.slots),
        user_id=user_id,
        preview=preview,
    )
    return HTMLResponse(page, headers=_HEADERS)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("dashboard")
