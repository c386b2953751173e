"""The routes that take feedback: butfor's own, and the webhook."""

from fastapi import APIRouter, Request, Response

from butfor.settings import Settings
from butfor_service.feedback.public import public_events
from butfor_service.feedback.recorder import FeedbackRecorder, Submission
from butfor_service.feedback.schemas import Accepted, Feedback
from butfor_service.feedback.segment import Calls
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented
from butfor_service.web.public import public_rules
from butfor_service.web.responses import json_response
from butfor_service.web.shortcut import Shortcut

router = APIRouter(tags=["feedback"], responses=USUAL, route_class=Shortcut)


@router.post(
    "/v1/feedback",
    operation_id="send_feedback",
    status_code=202,
    response_model=Accepted,
    responses=documented(413, 429),
)
async def send_feedback(body: Feedback, request: Request) -> Response:
    """What users did, with or without a recommendation. It is durable before this answers."""
    events = body.events
    if public := public_rules(request):
        running = part(request, Watcher).controls.assigner.running
        goal_types = {*part(request, Settings).goal_events, *(type_ for each in running for type_ in each.goal_events)}
        events = public_events(body, public, goal_types)
    return json_response({"accepted": await part(request, FeedbackRecorder).submit(Submission(events))}, 202)


@router.post(
    "/v1/segment",
    operation_id="send_segment_calls",
    status_code=202,
    response_model=Accepted,
    responses=documented(413),
)
async def send_segment_calls(body: Calls, request: Request) -> Response:
    """A webhook destination for Segment or RudderStack. Calls about no product or order only make links."""
    settings, catalogue = part(request, Settings), part(request, Watcher).policies.eligibility.catalogue
    events = [event for call in body.root for event in call.events(settings, catalogue)]
    links = [
        (call.anonymous_id, call.user_id, call.timestamp)
        for call in body.root
        if call.anonymous_id and call.user_id and call.anonymous_id != call.user_id and not call.size
    ]
    accepted = await part(request, FeedbackRecorder).submit(Submission(events, by_webhook=True, links=links))
    return json_response({"accepted": accepted}, 202)
