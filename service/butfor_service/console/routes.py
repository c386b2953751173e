"""The console's way in, and its other routes."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from butfor_service.console.changes import routes as changes
from butfor_service.console.data import routes as data
from butfor_service.console.experiments import planner
from butfor_service.console.experiments import routes as experiments
from butfor_service.console.lookup import items, people
from butfor_service.console.models import routes as models
from butfor_service.console.overview.page import overview
from butfor_service.console.placements import routes as placements
from butfor_service.console.shell import assets, sign_in
from butfor_service.web.fields import Name
from butfor_service.web.problems import USUAL, documented

router = APIRouter(tags=["console"])

_ERROR_PAGES = {status: {**each, "content": {"text/html": {}}} for status, each in (USUAL | documented(404)).items()}


@router.get("/dashboard", operation_id="get_dashboard", response_class=HTMLResponse, responses=_ERROR_PAGES)
async def get_dashboard(
    request: Request, experiment: Name | None = None, user_id: Name | None = None, placement: Name | None = None
) -> Response:
    """The console: its overview, an experiment's page, or a person's with their list at a placement."""
    if user_id is not None:
        return await people.person(request, user_id, placement)
    return await overview(request) if experiment is None else experiments.experiment(request, experiment)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    """Send a browser on to the console."""
    return RedirectResponse("dashboard")


FEATURES = experiments, planner, placements, people, items, models, data, changes, sign_in, assets
