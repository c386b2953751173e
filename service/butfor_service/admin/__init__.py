"""The routes that steer the service and report on it: experiments, lift, switches, health and metrics."""
