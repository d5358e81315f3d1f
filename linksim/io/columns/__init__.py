"""Parsers for each column type: numbers, labels, timestamps and durations."""
