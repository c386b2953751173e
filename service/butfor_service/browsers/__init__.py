"""Files that browsers load: the API's documentation, and the client that `clients/browser` builds into this folder."""
