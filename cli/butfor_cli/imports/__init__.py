"""import, imports and export: the commands, and what they say about a file."""
