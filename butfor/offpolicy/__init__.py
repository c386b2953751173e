"""Off-policy evaluation, which estimates what a model or a fixed policy would have earned on the logged traffic."""
