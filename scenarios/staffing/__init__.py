"""The shipped staffing scenarios."""
