"""The console's list of changes, and its switch that pauses and resumes butfor."""
