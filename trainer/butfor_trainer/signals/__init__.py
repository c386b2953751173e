"""What `auto` ranks by besides CausE. `sources.py` lists the signals, and the head weighs them."""
