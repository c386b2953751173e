"""The log: recommendations, impressions, events and enrolments. Only this package knows its tables."""
