"""The model of what a list causes: which sales come through it, and which other sales those replace.

An item in a list is worth its *take*, the chance that it is bought through the list, times its value less the value
that such a sale *displaces*. `model.py` has what a version stores, `features.py` describes candidates, `effects.py`
turns that into take and displacement, and `competition.py` says how the items of one list take sales from each other.
"""
