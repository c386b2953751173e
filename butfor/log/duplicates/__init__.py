"""The rule for which events repeat what another origin brought first.

Feedback is one origin, the webhook is another, and each import is its own. Of two that arrive at once, feedback is
first and the webhook last. Events are the same if they agree in the following, with types in any letter case:

- A line of an order: its order, type and item. If some origin has only the order's total: its order and type.
- A refund: its order, or else its person, with its value and day.
- Any other event: its person, item, type, time and value.

Within one origin, equal events all count. Of the last two kinds, an origin's nth copy repeats only another's nth.

The rule has two forms, because the request path must not load Polars: `in_frames.py` for the whole log, and
`in_history.py` for one person's events. tests/butfor/log/test_duplicates.py holds them equal. `candidates.py` finds the
few events that the first form needs to look at.
"""
