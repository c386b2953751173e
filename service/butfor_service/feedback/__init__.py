"""Taking in what users did: events from a shop's server, from browsers and from trackers' webhooks."""
