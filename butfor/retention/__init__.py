"""Deleting what is old: rows of the log, and model versions."""
