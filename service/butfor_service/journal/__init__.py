"""Making log rows durable whether or not the database answers, by way of a spool on the local disk."""
