"""`linksim audit`: its entry point, and the model that it solves."""
