"""The catalogue: the items with their stock, values and attributes, now and at any earlier revision."""
