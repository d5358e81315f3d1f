"""Built-in controllers, one directory for each model. Installed as `linksim.controllers`."""
