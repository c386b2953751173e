"""Answering requests for recommendations."""
