"""`linksim fit` for the network."""
