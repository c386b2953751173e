"""The trainer, which turns the log into a model version: its data, methods, evaluation and indexes."""
