"""Plain figures about traffic, computed from the log, such as which items are popular."""
