"""The log: recommendations, impressions, events, enrolments and links. Only this package knows its tables."""
