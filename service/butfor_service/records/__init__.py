"""Keeping items and users up to date, and looking them up."""
