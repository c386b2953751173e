"""Routes that report on the service: lift, health and metrics."""
