"""Letting concurrent requests share one search and one commit."""

import asyncio
from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

LARGEST_BATCH = 128

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """Hands jobs to a function in batches. There is no timer: a batch is whatever arrived while the last one was being
    handled."""

    def __init__(
        self,
        handle: Callable[[Sequence[Job]], Awaitable[Sequence[Result]]],
        share: Callable[[Job], float] | None = None,
    ) -> None:
        """`share` is how much of a batch a job takes up, where that can be much."""
        self._handle, self._share = handle, share
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        """The job's result, once its batch has been handled."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        self._task = self._task or asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while batch := self._waiting[:LARGEST_BATCH]:
            if self._share:
                totals = list(accumulate(self._share(job) for job, _ in batch))
                batch = batch[: max(bisect(totals, 1), 1)]
            del self._waiting[: len(batch)]
            try:
                results = await self._handle([job for job, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        self._task = None
