"""The readers of each format of file, all of which yield chunks of `Cells`."""
