"""The core that the service, the trainer and the command line share. README.md has a map."""
