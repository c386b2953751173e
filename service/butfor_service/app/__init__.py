"""Putting the service together: the supervisor, the FastAPI application and a worker's parts."""
