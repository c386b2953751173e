"""The Prometheus counters that any part of a worker may raise, and a view of their last few minutes."""
