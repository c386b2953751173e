"""What is known of users apart from the log, and erasing them."""
