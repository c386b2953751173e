"""Plain figures about traffic, worked out from the log, such as which items are popular."""
