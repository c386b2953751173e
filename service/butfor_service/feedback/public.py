"""What a browser may report. Money must come from the shop's server, or anyone could make up a lift."""

import hashlib
from collections.abc import Collection

from butfor.log.event import is_of
from butfor.times import HOUR, from_datetime, now
from butfor_service.feedback.schemas import Event, Feedback
from butfor_service.web.problems import FieldError
from butfor_service.web.public import PublicRules

MAX_EVENTS = 100  # in a call


def public_events(body: Feedback, rules: PublicRules, goal_types: Collection[str]) -> list[Event]:
    """The events of a call with the public key, as they are to be stored. One that is not allowed refuses them all."""
    if len(body.events) > MAX_EVENTS:
        raise FieldError(403, "events", f"the public key can send at most {MAX_EVENTS} in a call")
    for n, event in enumerate(body.events):
        rules.check_sender(event, path := f"events[{n}].", body.user_token)
        if is_of(event.type, goal_types):
            raise FieldError(403, path + "type", "the public key cannot send a goal event: send it from your server")
        for name in "value", "order_id":
            if getattr(event, name) is not None:
                raise FieldError(403, path + name, "the public key cannot send this field: send it from your server")
    return list(map(_as_stored, body.events))


def _as_stored(event: Event) -> Event:
    """A browser's clock may be anything. And its ids are hashed with their sender, so that it cannot take the id of
    someone else's event, which would then count as a repeat."""
    is_timely = event.timestamp and abs(from_datetime(event.timestamp) - now()) < HOUR
    own_id = event.event_id and hashlib.sha256(f"{event.sent_id}\0{event.event_id}".encode()).hexdigest()[:32]
    changes = {"timestamp": event.timestamp if is_timely else None, "event_id": own_id and f"public-{own_id}"}
    return event.model_copy(update=changes)
