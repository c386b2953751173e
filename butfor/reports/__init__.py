"""What butfor reports: each report as a typed model, in plain words, and as a stored copy."""
