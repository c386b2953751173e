"""Older days of the log, as Parquet files. The database lists them, so that one snapshot sees each row once."""
