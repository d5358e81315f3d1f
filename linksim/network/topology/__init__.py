"""Resources and routes from a graph, with or without spectrum."""
