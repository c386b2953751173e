"""Training data, methods, evaluation and index building."""
