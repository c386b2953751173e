"""Model versions: what a version holds, how it scores and searches items, and how it is stored and registered.

Start at `model.py` for the contents of a version, and at `scorer.py` for its score.
"""
