"""What users have done lately, fetched for each batch of requests."""
