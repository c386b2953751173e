"""Fitting the organic model, which predicts what people do next with no recommendation.

Its tables are counted from most people's events, and its network is trained on cut points in the others'.
"""
