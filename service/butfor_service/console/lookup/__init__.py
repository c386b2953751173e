"""Looking up a person or an item, and showing items and lists as people know them."""
