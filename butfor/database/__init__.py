"""The database: connections, transactions and the schema, alike on SQLite and Postgres."""
