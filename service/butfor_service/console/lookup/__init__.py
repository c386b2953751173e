"""The console's pages that look up a person or an item, and its way of showing items and lists."""
