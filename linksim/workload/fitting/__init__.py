"""Fits a scenario to a trace. `pipeline` has the steps that all models share."""
