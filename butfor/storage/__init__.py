"""The database: one schema for SQLite and Postgres, and a module for each thing kept in it."""
