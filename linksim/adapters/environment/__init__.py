"""Any model as a Gymnasium environment."""
