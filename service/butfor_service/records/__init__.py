"""The routes that keep the records of items and users up to date, and look them up."""
