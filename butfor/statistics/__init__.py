"""Pure statistics, which take arrays and sums and know nothing of the log or the service."""
