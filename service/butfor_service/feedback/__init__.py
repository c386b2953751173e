"""Taking in what users did."""
