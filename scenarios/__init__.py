"""Shipped scenarios, one directory for each model. Installed as `linksim.scenarios`."""
