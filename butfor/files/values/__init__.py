"""From text cells to typed columns. Each reader gives null where it cannot be sure of a cell."""
