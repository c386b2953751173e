"""Is it working, and what did it earn?"""
