"""Tables in files: reading them as people save them, and writing them back."""
