"""The log of recommendations, impressions, events, enrolments and links. Only this package knows its tables.

Start at `reader.py`, which holds the questions that the rest of butfor asks. `views.py` says which rows count, and
`scan.py` puts a query to the database and the archive as one. The request path loads no Polars: it reads through
`lookups.py` and `seen.py`, and writes through `writer.py`.
"""
