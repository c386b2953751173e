"""What keeps a worker going: its guarded access to the database, the state that it serves from, and its threads."""
