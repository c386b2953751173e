"""The route that takes feedback."""

from fastapi import APIRouter, Request, Response

from butfor_service.feedback.recorder import Recorder
from butfor_service.feedback.schemas import Accepted, Feedback
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.responses import json_response
from butfor_service.web.shortcut import Shortcut

router = APIRouter(tags=["feedback"], responses=USUAL, route_class=Shortcut)


@router.post(
    "/v1/feedback", operation_id="send_feedback", status_code=202, response_model=Accepted, responses=documented(413)
)
async def send_feedback(body: Feedback, request: Request) -> Response:
    """What users did, with or without a recommendation. It is durable before this answers."""
    return json_response({"accepted": await part(request, Recorder).submit(body)}, 202)
