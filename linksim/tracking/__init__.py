"""Tracks what user code imports and reads, so that no edit leaves an outdated result."""
