"""Off-policy evaluation: what a model or a fixed policy would have earned on the log."""
