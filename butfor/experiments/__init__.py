"""Experiments: who is in which arm, and what each arm went on to do."""
