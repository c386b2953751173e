"""The notes of an import: how a file was read, and what in it is legal but may not be what the person meant."""
