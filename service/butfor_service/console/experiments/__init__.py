"""The console's pages on experiments: their results in plain words, and planning, starting and stopping one."""
