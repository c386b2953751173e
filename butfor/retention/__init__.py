"""What happens to old data: archiving the log, and pruning the log, the catalogue's history and model versions."""
