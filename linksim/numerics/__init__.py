"""Numerical methods that models and studies share."""
