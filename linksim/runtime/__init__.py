"""Loads scenarios and plug-ins, and runs replications and training."""
