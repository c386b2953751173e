"""Imports and exports: between files and the database."""
