"""Experiments in plain words: their results, and planning, starting, ramping and stopping one."""
