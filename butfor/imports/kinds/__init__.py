"""The steps that import each kind of file, once its rows have been checked and staged."""
