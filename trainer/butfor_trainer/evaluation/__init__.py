"""Measuring how good a model is: its metrics, the gate that decides on its promotion, and methods side by side."""
