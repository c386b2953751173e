"""Imports, events over time, and the faults of the wiring."""
