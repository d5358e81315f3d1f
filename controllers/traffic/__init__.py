"""The built-in signal controllers. Modules that start with an underscore hold their bases."""
