"""The yardsticks: FastAPI routes that do no work, under the same server options."""

from fastapi import FastAPI, Response
from pydantic import BaseModel

from butfor_service.recommendations.schemas import Recommendation, RecommendationRequest
from butfor_service.web.responses import json_response

app = FastAPI()

ITEMS = [
    {"item_id": f"i{n}", "position": n, "score": 1 / n, "propensity": 0.99, "explored": False} for n in range(1, 11)
]
ANSWER = Recommendation.model_json_schema()["examples"][0] | {"items": ITEMS}


class Small(BaseModel):
    user_id: str
    k: int = 10


@app.post("/plain")  # first, as each route that is tried and does not match costs time
async def plain(body: Small) -> Response:
    """The hardest yardstick: a small schema, and a small answer that is not checked."""
    return json_response({"user_id": body.user_id, "items": []})


@app.post("/v1/recommendations", response_model=Recommendation)
async def recommend(body: RecommendationRequest) -> dict:
    return ANSWER


@app.post("/unchecked", response_model=Recommendation)
async def unchecked(body: RecommendationRequest) -> Response:
    """A harder yardstick: like butfor, it does not check its answer against the schema."""
    return json_response(ANSWER)
