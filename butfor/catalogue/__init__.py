"""The items: their stock, values and attributes, now and at any earlier revision."""
