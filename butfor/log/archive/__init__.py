"""The archive, which holds older days of the log as Parquet files.

The database lists the files, so that one snapshot sees each row once: in the database or in a file.
"""
