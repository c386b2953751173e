"""The methods: the paper's, its baselines, and `auto`."""
