"""Exact solutions, approximations and bounds for stationary demand."""
