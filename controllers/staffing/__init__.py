"""The built-in dispatch controllers."""
