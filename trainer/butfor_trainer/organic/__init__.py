"""Fitting the organic model: tables from most people's events, and a network from cut points in the others'."""
