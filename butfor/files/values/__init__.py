"""The functions that read a column of text as typed values. Each gives null where it cannot be sure of a cell."""
