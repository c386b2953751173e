"""The rules of a list, and storing them under a placement's name."""
