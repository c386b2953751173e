"""The client for asyncio."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack

import httpx

from butfor_client import wire
from butfor_client.answers import Recommendation, fallbacks
from butfor_client.errors import UnavailableError
from butfor_client.requests import Event, ListRequest, Request, Visit


class AsyncButfor:
    """A client of the service for asyncio, with the same methods as `Butfor`. Make one for each event loop."""

    def __init__(
        self, url: str, api_key: str | None = None, *, timeout: float = wire.TIMEOUT, retries: int = wire.RETRIES
    ) -> None:
        """Set up a client of the service at `url`.

        `timeout` is the seconds that a list may take in all, and `retries` how often events are sent again.
        """
        self._http = httpx.AsyncClient(base_url=url, headers=wire.headers(api_key))
        self._timeout = timeout
        self._retries = retries

    async def recommend(self, **request: Unpack[Request]) -> Recommendation:
        """Ask the service for one list, and fall back to the request's `baseline` if none comes in time.

        The request is never retried, since each answer is logged as shown. Raise RefusedError if it is invalid.
        """
        try:
            return Recommendation.of(await self._ask("/v1/recommendations", request))
        except UnavailableError as error:
            return fallbacks([request], error)[0]

    async def page(self, lists: Sequence[ListRequest], **visit: Unpack[Visit]) -> list[Recommendation]:
        """Ask for up to ten lists that share no item. If no answer comes in time, each falls back to its baseline."""
        try:
            answer = await self._ask("/v1/pages", {**visit, "lists": lists})
        except UnavailableError as error:
            return fallbacks(lists, error)
        return [Recommendation.of(one_list) for one_list in answer["lists"]]

    async def feedback(self, events: Iterable[Event]) -> int:
        """Send events to the service, retrying if need be, and return how many it has durably stored.

        If this raises UnavailableError, some may have been stored all the same. So give events an `event_id` of your
        own if you would send them again.
        """
        return sum([await self._send(body) for body in wire.feedback_bodies(events)])

    async def aclose(self) -> None:
        """Close the client's connections to the service."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _ask(self, path: str, body: object) -> Any:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._post(path, wire.encoded(body), self._timeout)
        except TimeoutError as error:
            raise wire.unanswered(error) from error

    async def _send(self, body: bytes) -> int:
        for pause in wire.pauses(self._retries):
            await asyncio.sleep(pause)
            try:
                return int((await self._post("/v1/feedback", body, wire.FEEDBACK_TIMEOUT))["accepted"])
            except UnavailableError as error:
                last = error
        raise last

    async def _post(self, path: str, body: bytes, seconds: float) -> Any:
        try:
            return wire.answer_in(await self._http.post(path, content=body, timeout=seconds))
        except httpx.RequestError as error:
            raise wire.unanswered(error) from error
