"""The database: connections, transactions, locks and the schema, which work alike on SQLite and Postgres."""
