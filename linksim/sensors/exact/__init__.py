"""Results that need no simulation: lower bounds and exact metrics."""
