"""Tables, plots and HTML pages of a study's data."""
