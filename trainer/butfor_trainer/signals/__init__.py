"""The signals that `auto` ranks by besides CausE. `sources.py` lists them, and the head weighs them."""
