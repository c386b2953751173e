"""Experiments: who is in which arm, and what the people of each arm went on to do."""
