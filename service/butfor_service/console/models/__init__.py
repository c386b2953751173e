"""The model versions, and how good they are."""
