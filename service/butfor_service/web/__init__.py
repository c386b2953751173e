"""What every route shares: keys, limits, errors and field types."""
