"""The start-up of the service: the supervisor, the FastAPI application, and each worker's parts and jobs."""
