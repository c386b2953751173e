"""How often one address may call with the public key."""

import ipaddress
import time
from collections import OrderedDict
from contextlib import suppress

BURST = 100  # calls
MOST_ADDRESSES = 100_000  # that are remembered; the one that has been quiet for longest goes first


class Rates:
    """A token bucket for each address, in one worker."""

    def __init__(self, rate: float) -> None:
        self._rate, self._burst = rate, max(BURST, rate)
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()  # the calls left, and as of when

    def allows(self, address: str) -> bool:
        """Counts the call if so."""
        key, at = _owner(address), time.monotonic()
        left, then = self._buckets.pop(key, (self._burst, at))
        left = min(left + (at - then) * self._rate, self._burst)
        self._buckets[key] = left - (left >= 1), at
        if len(self._buckets) > MOST_ADDRESSES:
            self._buckets.popitem(last=False)
        return left >= 1


def _owner(address: str) -> str:
    """In IPv6 a household has a whole /64."""
    if ":" in address:
        with suppress(ValueError):
            parsed = ipaddress.IPv6Address(address)
            return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
    return address
