"""The HTTP service, which serves recommendations, takes feedback and shows the console."""
