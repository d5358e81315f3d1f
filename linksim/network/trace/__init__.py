"""Logs of requests on a network: reading, replaying and fitting them."""
