"""Shipped scenarios of procurement."""
