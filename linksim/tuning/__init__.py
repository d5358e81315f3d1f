"""`linksim tune`: searches a scenario's numbers for the best values that meet its requirements."""
