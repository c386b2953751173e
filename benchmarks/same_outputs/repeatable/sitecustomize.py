"""Makes the clock and the operating system's randomness repeatable, in every process that has this folder on its path.

The time stands still at the instant that the file REPEATABLE_CLOCK holds, until the scenario writes another.
"""

import hashlib
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

CLOCK = Path(os.environ["REPEATABLE_CLOCK"])
draws = Counter()
usual_seed = random.Random.seed


def time_ns():
    return int(CLOCK.read_text()) * 1000


def urandom(size):
    """Each package that asks has a stream of its own, so that a draw for a new purpose does not shift the others."""
    caller = sys._getframe(1)
    while caller.f_globals["__name__"] in ("random", "secrets", "uuid"):
        caller = caller.f_back
    stream = time_ns(), size, caller.f_globals.get("__package__")
    draws[stream] += 1
    return hashlib.shake_128(f"{stream} {draws[stream]}".encode()).digest(size)


def seed(generator, value=None, version=2):
    """A generator with no seed would ask the operating system from C, so it gets the time instead."""
    usual_seed(generator, time_ns() if value is None else value, version)


time.time_ns = time_ns
os.urandom = urandom
random._urandom = urandom  # which `secrets` draws from
random.Random.seed = seed
