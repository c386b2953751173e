"""The counters that every part of a worker may raise."""
