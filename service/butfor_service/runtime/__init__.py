"""What keeps a worker going: its view of the database, its threads and its request batches."""
