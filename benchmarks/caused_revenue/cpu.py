"""Counting the CPU time of steps that run in other processes too."""

from collections import Counter
from contextlib import contextmanager, suppress

import psutil


class CpuClock:
    """The CPU seconds that this process and all its descendants have spent on each named step."""

    def __init__(self):
        self._seconds = Counter()

    @contextmanager
    def step(self, name):
        before = _seconds_so_far()
        yield
        self._seconds[name] += _seconds_so_far() - before

    def take(self):
        """Return each step's seconds since the last call."""
        seconds = {name: round(spent, 1) for name, spent in self._seconds.items()}
        self._seconds.clear()
        return seconds


def _seconds_so_far():
    this_process = psutil.Process()
    seconds = 0
    for process in this_process, *this_process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds
