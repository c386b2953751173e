"""The routes and workings that answer requests for recommendations. Start at `routes.py`."""
