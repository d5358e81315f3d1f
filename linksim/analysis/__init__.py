"""From replications to estimates and comparisons, and the store that keeps them."""
