"""What users have done lately."""
