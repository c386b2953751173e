"""The console at `/dashboard`. Each section has a folder with its routes and templates, and `shell` is what they share.

Pages read what the worker holds and the stored reports, and so are quick at any size and work with no database.
Changes are the API's own operations, behind a confirmation.
"""
