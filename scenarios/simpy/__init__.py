"""Examples of models that are written with SimPy."""
