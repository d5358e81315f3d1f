"""Scenarios that run by name, such as shelf/bakery."""
