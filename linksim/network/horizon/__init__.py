"""A finite horizon, as in network revenue management."""
