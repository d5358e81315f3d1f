"""Admission controllers for the link, one in each module. Modules named `_*` hold shared code."""
