"""The browser client, as it is served. `clients/browser` has its source, and builds it into this folder."""
