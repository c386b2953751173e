"""A model and its policy outside the service, for commands, evaluation and training."""
