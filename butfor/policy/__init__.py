"""The policy turns a query into a list, for serving and for evaluation alike.

It knows nothing of HTTP or SQL. Start at `policy.py`, which calls each step in turn.
"""
