"""The shipped traffic scenarios."""
