"""The built-in sleep controllers, one in each module. Modules with `_` hold shared bases."""
