"""What is old: archiving the log, and deleting its rows, the catalogue's history and model versions."""
