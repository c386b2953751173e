"""The console's first page, which says whether butfor is working and what it has earned."""
