"""The console: the web pages at `/dashboard` from which butfor is watched and run.

Each section has a folder with its routes and templates, and `shell` holds what they share.

Pages read what the worker holds in memory and the stored reports, so they are quick at any size and work with no
database. A change is one of the API's own operations, behind a confirmation.
"""
