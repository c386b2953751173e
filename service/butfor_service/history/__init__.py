"""Fetching who each id's person is and what they have done lately, from Redis and the database."""
