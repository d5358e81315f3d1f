"""Reads and writes users' tables.

`reader.read_table` is the entry point. A module in `formats` locates the header and returns a
`RawTable`; the reader filters its rows into a `Table`; the modules in `columns` parse its cells.
"""
