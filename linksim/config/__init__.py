"""Scenario tables: schemas, overrides, sweeps, units and TOML output."""
