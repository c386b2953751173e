"""Each format of file, as chunks of cells."""
