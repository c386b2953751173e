"""Making and undoing the links between one person's ids, and erasing people."""
