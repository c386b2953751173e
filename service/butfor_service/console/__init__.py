"""The built-in page, `/dashboard`."""
