"""The circuit breaker, which keeps requests from waiting for a dependency that has just failed."""

import math

from butfor.errors import UnavailableError
from butfor.jobs import Backoff
from butfor_service.monitoring import metrics


class CircuitBreaker:
    """A record of whether a dependency is worth calling. Once tripped, it allows no calls until it is reset."""

    def __init__(self, dependency: str, message: str, reset_after: float = math.inf) -> None:
        """Start by allowing calls.

        `dependency` is the label under which refusals are counted, and `message` is what they say. A tripped breaker
        resets itself after `reset_after` seconds, which by default is never.
        """
        self._dependency = dependency
        self._message = message
        self._backoff = Backoff(shortest=reset_after)

    @property
    def allows_calls(self) -> bool:
        """Whether the dependency should be called, because it has not failed since the breaker was last reset."""
        return self._backoff.is_over

    def trip(self) -> None:
        """Note that the dependency has failed, so that calls to it are no longer allowed."""
        self._backoff.start()

    def reset(self) -> None:
        """Note that the dependency answers, so that calls to it are allowed again."""
        self._backoff.cancel()

    def refuse(self) -> UnavailableError:
        """Count a call that failed or was skipped in the fallbacks metric, and return the error to raise for it."""
        metrics.FALLBACKS.labels(self._dependency).inc()
        return UnavailableError(self._message)
