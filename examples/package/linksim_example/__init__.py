"""A controller for the link, and a small inventory model."""
