"""What butfor reports: each report's typed shape, its wording for people, and its stored copy."""
