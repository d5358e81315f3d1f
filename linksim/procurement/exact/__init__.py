"""Results that need no simulation: the efficient cost and expected metrics."""
