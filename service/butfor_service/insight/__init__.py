"""Showing what recommendations add: the lift route and the dashboard."""
