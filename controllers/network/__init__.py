"""Built-in controllers of the network model."""
