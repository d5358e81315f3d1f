"""Readers for each file format. They locate the header and return unparsed columns."""
