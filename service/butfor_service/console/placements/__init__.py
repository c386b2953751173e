"""Editing a placement's rules, beside the list that they would give."""
