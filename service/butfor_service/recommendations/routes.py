"""Routes that make a recommendation or a page of them, and read one back."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from butfor.database.rows import Row
from butfor.log.bound import whole_log
from butfor.log.lookups import read_recommendation
from butfor_service.recommendations.pages import Page
from butfor_service.recommendations.recommender import Recommender
from butfor_service.recommendations.responses import Body, logged_response
from butfor_service.recommendations.schemas import (
    LoggedRecommendation,
    PageAnswer,
    PageRequest,
    Recommendation,
    RecommendationRequest,
)
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.public import public_rules
from butfor_service.web.responses import json_response
from butfor_service.web.shortcut import Shortcut

router = APIRouter(tags=["recommendations"], responses=USUAL, route_class=Shortcut)


@router.post(
    "/v1/recommendations", operation_id="recommend", response_model=Recommendation, responses=documented(413, 429)
)
async def recommend(body: RecommendationRequest, request: Request) -> Response:
    """A list for one user. It is logged, with each item's propensity, before it is sent."""
    return json_response((await _lists(body, request))[0])


@router.post("/v1/pages", operation_id="recommend_page", response_model=PageAnswer, responses=documented(413, 429))
async def recommend_page(body: PageRequest, request: Request) -> Response:
    """Several lists with no item twice. Each is logged as one whose `exclude` held the earlier lists' items."""
    return json_response({"lists": await _lists(body, request)})


async def _lists(body: RecommendationRequest | PageRequest, request: Request) -> list[Body]:
    public = public_rules(request)
    lists = await part(request, Recommender).submit(Page.of(body, part(request, Watcher).controls.placements, public))
    for each in lists if public else ():
        for item in each["items"]:
            del item["score"]
    return lists


@router.get(
    "/v1/recommendations/{recommendation_id}",
    operation_id="get_recommendation",
    response_model=LoggedRecommendation,
    responses=documented(404),
)
async def get_recommendation(recommendation_id: Name, request: Request) -> Response:
    """A recommendation as it was logged."""

    def find(connection: Connection) -> Row:
        return read_recommendation(whole_log(connection), recommendation_id)

    return json_response(logged_response(await part(request, GuardedDatabase).admin_read(find)))
