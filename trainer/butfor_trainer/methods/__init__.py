"""The training methods: the CausE paper's, its baselines, and `auto`."""
