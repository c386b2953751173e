"""Making log rows durable, whether or not the database answers."""
