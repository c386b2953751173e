"""What the two clients share: bodies, answers, and when to try again."""

import json
import random
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import httpx

from butfor_client.errors import RefusedError, UnavailableError
from butfor_client.requests import Event

TIMEOUT = 0.5  # seconds for a list
FEEDBACK_TIMEOUT = 10.0  # seconds for each try at sending events
RETRIES = 3
FIRST_PAUSE = 0.5  # seconds
EVENTS_IN_A_CALL = 1000


def headers(api_key: str | None) -> dict[str, str]:
    """Of every call."""
    return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {api_key}"} if api_key else {})


def encoded(body: object) -> bytes:
    """As JSON, with times and amounts of money."""

    def plain(value: object) -> object:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, Decimal):
            return float(value)
        raise TypeError(f"butfor cannot be sent a {type(value).__name__}")

    return json.dumps(body, default=plain).encode()


def feedback_bodies(events: Iterable[Event]) -> list[bytes]:
    """Each event gets its id and time before the first try, so that another counts it once and dates it alike."""
    at = datetime.now(UTC)
    whole = [
        {"event_id": uuid.uuid4().hex, "timestamp": at + timedelta(microseconds=n)}
        | {name: value for name, value in event.items() if value is not None}
        for n, event in enumerate(events)
    ]
    return [encoded({"events": whole[n : n + EVENTS_IN_A_CALL]}) for n in range(0, len(whole), EVENTS_IN_A_CALL)]


def pauses(retries: int) -> Iterator[float]:
    """Seconds before each try: none, then twice as long each time. They vary, so that callers spread out."""
    yield 0
    yield from (min(2**n * FIRST_PAUSE, 30) * random.uniform(0.5, 1.5) for n in range(retries))


def answer_in(response: httpx.Response) -> Any:
    """Its JSON, if it is a success. A proxy on the way may answer with anything."""
    status = response.status_code
    if status in (408, 429) or status >= 500:
        raise UnavailableError(f"butfor answered {status}")
    try:
        body = response.json()
    except ValueError:
        if response.is_success:
            raise UnavailableError("the answer is not butfor's") from None
        body = {}
    if not response.is_success:
        faults = [each["field"] for each in body.get("errors", ())]
        raise RefusedError(body.get("detail", f"{response.url} answered {status}"), status, faults)
    return body


def unanswered(error: Exception) -> UnavailableError:
    """For a call that failed or ran out of time."""
    return UnavailableError(f"butfor did not answer: {type(error).__name__} {error}".rstrip())
