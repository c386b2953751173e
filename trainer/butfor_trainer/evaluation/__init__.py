"""How good a model is: metrics, the gate, and methods side by side."""
