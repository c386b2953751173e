"""The schemas of a list's rules, and the routes that store them under a placement's name."""
