"""The layouts of well-known systems' exports, a module for each system. `known.py` lists them."""
