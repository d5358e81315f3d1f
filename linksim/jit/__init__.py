"""Compiles a model's kernel together with a controller's methods."""
