"""Model versions: what one holds, how it is stored, and how it is searched."""
