"""Keeping items and users up to date, and erasing users."""
