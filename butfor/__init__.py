"""The core that the service, the trainer and the command line share. docs/extending.md has a map."""
