"""The list of changes, and the off switch."""
