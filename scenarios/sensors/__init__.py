"""Shipped scenarios of sensor sleep scheduling."""
