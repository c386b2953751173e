"""The ways in which an import's messages write lists and money."""

from collections.abc import Collection


def format_names(names: Collection[str], limit: int = 12) -> str:
    """Return the first `limit` names separated by commas, followed by how many more there are, if any."""
    listed = ", ".join(list(names)[:limit])
    if len(names) > limit:
        return f"{listed} and {len(names) - limit:,} more"
    return listed


def format_money(value: float) -> str:
    """Return an amount as 1,250.50: to the cent, so that it can be checked against the shop's books."""
    return f"{value:,.2f}"
