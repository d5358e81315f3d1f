"""Adapters: a user's function as a model, and a model as a Gymnasium environment."""
