from functools import partial

import orjson
from fastapi import APIRouter, Request, Response

from butfor.storage.log import read_recommendation
from butfor.times import rfc3339
from butfor_service.recommendations.answer import response
from butfor_service.recommendations.schemas import LoggedRecommendation, Recommendation, RecommendationRequest
from butfor_service.web.fields import Name
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.responses import json_response
from butfor_service.web.shortcut import Shortcut
from butfor_service.worker import worker_of

router = APIRouter(tags=["recommendations"], responses=USUAL, route_class=Shortcut)


@router.post("/v1/recommendations", response_model=Recommendation, responses=documented(413))
async def recommend(body: RecommendationRequest, request: Request) -> Response:
    """A list for one user. It is logged, with each item's propensity, before it is sent."""
    return json_response(await worker_of(request).recommendations.submit(body))


@router.get("/v1/recommendations/{recommendation_id}", response_model=LoggedRecommendation, responses=documented(404))
async def read(recommendation_id: Name, request: Request) -> Response:
    """A recommendation as it was logged."""
    find = partial(read_recommendation, recommendation_id=recommendation_id)
    row = await worker_of(request).link.admin_read(find)
    logged = {name: row[name] for name in LoggedRecommendation.model_fields if name in row}
    logged |= {"timestamp": rfc3339(row["timestamp"]), "request": orjson.loads(row["request"])}
    return json_response(logged | response(row, orjson.loads(row["items"])))
