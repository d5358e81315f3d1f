"""Plans, runs and solves studies of a scenario's controllers. It names no model."""
