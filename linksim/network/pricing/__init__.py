"""Prices of resources over time: tables for controllers, and duals for the hindsight bound."""
