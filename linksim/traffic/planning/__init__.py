"""Optimises the cycles, splits and offsets of a fixed plan."""
