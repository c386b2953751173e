"""Who is asking: making, undoing and following the links between ids."""
