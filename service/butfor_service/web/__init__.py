"""The machinery that every route shares: keys, limits on requests, errors and field types."""
