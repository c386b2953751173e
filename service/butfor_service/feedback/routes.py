from fastapi import APIRouter, Request, Response

from butfor_service.feedback.schemas import Accepted, Feedback
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.responses import json_response
from butfor_service.web.shortcut import Shortcut
from butfor_service.worker import worker_of

router = APIRouter(tags=["feedback"], responses=USUAL, route_class=Shortcut)


@router.post("/v1/feedback", status_code=202, response_model=Accepted, responses=documented(413))
async def feedback(body: Feedback, request: Request) -> Response:
    """What users did, with or without a recommendation. It is durable before this answers."""
    return json_response({"accepted": await worker_of(request).feedback.submit(body)}, 202)
